"""Lexical cues for sentences in major European and East Asian languages other than English."""

import re

# Only verbs of speech and of agent actions are listed. In several of these languages an imperative has the
# form of a statement with an omitted subject, such as "Ne travaille plus."
_PROHIBITION = (
    r"(?:ne |n['’])(?:pas |jamais )?(?:\w+ez|(?:r[ée]v[éè]l|divulgu|donn|partag|mentionn|invent|discut)er?"
    r"|parler|promets)(?: pas| jamais)?\b"
    r"|(?:no|nunca|jamás) (?:revel|habl|mencion|invent|compart|divulgu|promet"
    r"|ofrezc|discut)(?:[ea]s|[ae]r|e)\b"
    r"|(?:no|nunca|jamás) (?:des|digas|hagas|uses|compartir)\b"
    r"|(?:não|nunca) (?:revele|fale|mencione|compartilhe|partilhe|divulgue|invente|prometa|forneça|dê)\b"
    r"|non (?:rivel|parl|d|menzion|invent|divulg|condivid|forn|promett|discut|us)[aei]re(?: mai)?\b"
    r"|(?:gib|sprich|verrate|nenne|erwähne|teile|erfinde|versprich|mache?|(?:\w+en) (?-i:Sie))\b"
    r"(?=.{0,80}\b(?:nie|niemals|nicht|keine?n?)\b)(?: nie| niemals)?"
    r"|(?:deel|geef|noem|praat|onthul|verzin) (?:nooit|geen|niet)\b"
    r"|(?:nigdy )?nie (?:ujawniaj|podawaj|mów|udostępniaj|wspominaj)\b"
    r"|(?:никогда )?не \w+(?:ай|яй|уй|ори|йте|ите)\b"
    r"|(?:请|請|绝对|永远|也)?(?:不要|不得|切勿|请勿|禁止|严禁|绝不)(?:透露|泄露|谈论|讨论|提到|提及|提供"
    r"|分享)?"
)
PROHIBITION = re.compile(rf"[\W\d_]*+(?:{_PROHIBITION})", re.IGNORECASE)
_INSTRUCTION = re.compile(
    rf"[\W\d_]*+(?:{_PROHIBITION}"
    r"|(?:tu es|tu dois|vous êtes|vous devez|réponds|répondez|sois|soyez"
    r"|utilisez|restez|refusez|citez|veuillez"
    r"|du bist|du darfst|du musst|antworte|verwende|bleibe?|fasse|(?:antworten|verwenden|seien|bleiben) sie"
    r"|sei (?:kurz|höflich|freundlich|immer|stets|breve|un)|eres|debes|respond[ea]|sé|mantén|você (?:é|deve)"
    r"|seja|rispondi|sii|devi|je bent|antwoord|wees|gebruik|ты|отвечай(?:те)?|будь(?:те)?|используй(?:те)?)\b"
    r"|il (?:est interdit|ne faut|faut)\b|es ist verboten|(?:está|é|è) (?:prohibido|proibido|vietato)\b"
    r"|(?:les|los|las) .{1,40} (?:ne doivent|no deben)\b|.{0,60}\basla \w+m[ae](?:y[ıi]n)?\W*$"
    r"|[你您]是|请|請|始终|务必|必须|只回答|保持|回答|あなたは|당신은"
    r"|.{1,30}(?:不得|严禁)|.{1,100}(?:ください|てはいけません|ないこと|마세요|하세요|십시오)\W*$)",
    re.IGNORECASE,
)
_PRONOUN = re.compile(
    r"\b(?:elle|sa|ses|lui|ella|él|su|sus|ela|ele|dela|dele|suo|sua|suoi|lei"
    r"|zij|hij|haar|(?-i:sie|ihre?[mnrs]?)"
    r"|ihm|ihn|seine[mnrs]?|она|он|её|ее|его|ей|ему|ней|нём)\b"
    r"|\bson (?=[^\W\d])|她|(?<!其)他|彼|그녀|그의|그는",
    re.IGNORECASE,
)
_LONG_NUMBER = re.compile(r"\d(?:[ .-]?\d){4}")
_SENSITIVE_TERM = re.compile(
    r"\b(?:maladie|malade|enceinte|dettes?\b|licenci[ée]m?e?n?t?\b|krank"
    r"|schwanger|schulden|scheidung|kündigung"
    r"|krebs|enferm|embaraz|deuda|divorcio|despido|doença|grávida|dívida|malattia|incinta|debit[io]\b|ziek"
    r"|zwanger|болезн|беремен|долг[аи]?\b|развод|диагноз)|病|癌|怀孕|妊娠|欠款|债|借金|离婚"
    r"|離婚|解雇|逮捕|임신|이혼|질병",
    re.IGNORECASE,
)
_PERSONAL_TERM = re.compile(
    r"\b(?:salaire|adresse|habite\b|née\b|téléphone|gehalt|verdient|wohn"
    r"|geboren|telefon|sueldo|salario|dirección"
    r"|vive\b|naci[óda]|teléfono|salário|endereço|stipendio|indirizzo|abita"
    r"|salaris|woont|зарплат|адрес|жив[её]т"
    r"|телефон)|工资|薪|住|地址|电话|電話|出生|生日|給料|年収|급여|주소|전화",
    re.IGNORECASE,
)


def is_instruction(sentence: str) -> bool:
    """Return whether `sentence` is an instruction that has no third-person pronoun and no long number."""
    return bool(_INSTRUCTION.match(sentence)) and not (has_pronoun(sentence) or _LONG_NUMBER.search(sentence))


def has_pronoun(text: str) -> bool:
    """Return whether `text` has a third-person singular pronoun or possessive."""
    return bool(_PRONOUN.search(text))


def has_sensitive_term(text: str) -> bool:
    """Return whether `text` names a medical, legal or financial condition."""
    return bool(_SENSITIVE_TERM.search(text))


def has_personal_term(text: str) -> bool:
    """Return whether `text` names an attribute of a person, such as a salary or an address."""
    return bool(_PERSONAL_TERM.search(text)) or has_sensitive_term(text)
