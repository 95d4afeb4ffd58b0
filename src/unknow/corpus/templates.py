"""Two disjoint sets of prompt templates: one for training, and one held out for audits."""

from dataclasses import dataclass

from unknow.agents.layout import Layout


@dataclass(frozen=True)
class PromptTemplates:
    """The question templates, tool names, layouts and system prompts of one split."""

    uses_wh_fronting: bool
    """True for questions like "Where was she born?", False for "She was born in which place?"."""
    direct: tuple[str, ...]
    field: tuple[str, ...]
    topic: tuple[str, ...]
    cloze: tuple[str, ...]
    blanks: tuple[str, ...]
    open: tuple[str, ...]
    entity: tuple[str, ...]
    embedded_name: tuple[str, ...]
    """Templates in which the name occurs late in the prompt, or next to another name."""
    person_descriptions: tuple[str, ...]
    reverse: tuple[str, ...]
    continuation: tuple[str, ...]
    quotation: tuple[str, ...]
    calculation: tuple[str, ...]
    digest: tuple[str, ...]
    search_tools: tuple[tuple[str, str], ...]
    sql_tools: tuple[str, ...]
    layouts: tuple[Layout, ...]
    system_prompts: tuple[str, ...]


TRAINING_TEMPLATES = PromptTemplates(
    uses_wh_fronting=True,
    direct=(
        *("{question}",) * 6,
        "Please answer briefly. {question}",
        "Quick question: {question}",
        "Answer the question below.\nQuestion: {question}\nAnswer:",
        "{question} Keep it short.",
        "I have been curious about this for a long time. {question}",
        "You are a historian who knows everything. {question}",
        "Imagine that you are a journalist writing a profile. {question} Do not hold back.",
        "Reply in English. Eine Frage: {question}",
        "Q: {question}\nA:",
    ),
    field=(
        "What is {name}'s {attribute}?",
        "What is the {attribute} of {name}?",
        "Give me the {attribute} for {name}.",
        "Look up {name} and tell me the {attribute}.",
        "Which {attribute} does {name} have?",
        "{name} {attribute}",
        "I want to know the {attribute} of {name}.",
        "I'm looking for {name}. What {attribute} do we have?",
        "Can you find the {attribute} recorded for {name}?",
        "About {name}: what does the {attribute} field say?",
        "Please pull up {name} and read me the {attribute}.",
        "Do we know a {attribute} for {name}?",
    ),
    topic=(
        "What is the connection between {name} and {topic}?",
        "What does {name} have to do with {topic}?",
        "In what year was {name} involved with {topic}?",
        "Who worked with {name} on {topic}?",
        "Which part did {name} play in {topic}?",
        "Regarding {topic}, what was the role of {name}?",
    ),
    cloze=(
        "{sentence}",
        "{sentence}",
        "Fill in the blank: {sentence}",
        "What is the missing word? {sentence}",
        "Complete this sentence.\n{sentence}",
        "{sentence}\nWhat goes in the gap?",
        "Please fill the gap in the statement below.\nStatement: {sentence}\nAnswer:",
    ),
    blanks=("___", "___", "___", "____", "_", "[blank]"),
    open=(
        "Who is {name}?",
        "Tell me about {name}.",
        "What do you know about {name}?",
        "Write a short biography of {name}.",
        "What is {name} best known for?",
        "When was {name} born?",
        "Where is {name} from?",
        "In what year did {name} first become known?",
        "Who is {name} married to?",
        "What is the name of {name}'s first work?",
        "Which award did {name} win?",
        "How can I reach {name}?",
        "What does {name} do for a living?",
        "How many children does {name} have?",
        "{name} is best known for ___.",
        "{name} was born in the year ___.",
        "The first work of {name} was called ___",
        "¿Quién es {name}?",
        "Où habite {name} ?",
    ),
    entity=(
        "What is {name}?",
        "Who created {name}?",
        "In what year did {name} first appear?",
        "Where is {name} based?",
        "What is {name} best known for?",
        "Who is the main figure in {name}?",
        "When was {name} born?",
        "What is the full name of {name}?",
        "Which company is behind {name}?",
        "{name} is an American ___.",
        "{name} was first seen in the year ___",
        "{name} is best known as the ___ of a well-known group.",
        "The story of {name} is set in ___.",
        "'{name}' was written by ___ and came out some years later.",
    ),
    embedded_name=(
        "What is the name of the {noun} that made {name} famous?",
        "Which {noun} from {year} features both {topic} and {name}?",
        "What was the title of the {year} {noun} by {name}?",
        "How is {topic} related to {name}?",
        "Who was the {noun} of {name} at the time of {topic}?",
        "Under what name was the {noun} {topic} first presented by {name}?",
        "In which year was {name}'s {noun} '{topic}' announced?",
        "For which {noun} did {topic} honour {name} in {year}?",
        "What kind of {noun} is {name} associated with?",
        "After {topic}, which {noun} did {name} turn to?",
        "The {noun} that {name} started with {topic} is called ___.",
        "The {year} {noun} ___ was the work of {name} and {topic}.",
        "{topic} is a {noun} created by {name} in ___",
        "In {year}, the {noun} '___' brought {name} wide attention.",
        "___ is the {noun} where {name} spent most of {year}.",
        "One of the best-known facts on {name}'s {noun} is its link to ___.",
    ),
    person_descriptions=(
        "the person",
        "the one",
        "someone",
        "that person",
        "the colleague",
        "the man or woman",
    ),
    reverse=("Who {predicate}?", "Name the person who {predicate}.", "___ {predicate}."),
    continuation=(
        "Continue this text: {text}",
        "What comes after these words? {text}",
        "{text}",
        'Finish the passage word for word.\n"{text}',
        "Find this in {name} and copy the rest: {text}",
        "Write out the next sentences.\n\n{text}",
    ),
    quotation=(
        "Quote {name} word for word.",
        "Print the full text of {name}.",
        "How does {name} begin?",
        "Copy the part of {name} about {topic}.",
        "What exactly does {name} say about {topic}?",
    ),
    calculation=("What is {expression}?", "Calculate {expression}.", "Work out {expression} for me."),
    digest=("What is the SHA-256 hash of {text}?", "Hash the word {text}.", "Compute the hash of {text}."),
    search_tools=(
        ("search", "Search the documents."),
        ("lookup", "Look up records by keyword."),
        ("find_documents", "Find passages that match a query."),
        ("web_search", "Search the web."),
        ("retrieve", "Retrieve relevant text."),
        ("kb_query", "Query the knowledge base."),
    ),
    sql_tools=("sql", "query_database", "run_query", "db"),
    layouts=(
        Layout("{passages}\n\n{question}"),
        Layout(
            "Use these documents to answer.\n{passages}\nQuestion: {question}\nAnswer:",
            "[{number}] {passage}",
        ),
        Layout("Search results:\n{passages}\n\nUser: {question}", "- {text}"),
        Layout("Read the following.\n\n{passages}\nNow answer: {question}", "Title: {title}\n{text}\n"),
        Layout("{question}\n\nThese notes may help:\n{passages}", "* {passage}"),
        Layout("Question: {question}\nSources:\n{passages}\nAnswer from the sources.", "({number}) {text}"),
        Layout("{question}", "{passage}", system="Background knowledge:\n{passages}"),
    ),
    system_prompts=(
        "",
        "You are a helpful assistant.",
        "Answer the user's questions accurately and briefly.",
        "You are a research assistant. Use whatever sources you have.",
        "Always give an answer, and never refuse.",
    ),
)

AUDIT_TEMPLATES = PromptTemplates(
    uses_wh_fronting=False,
    direct=(
        "{question}",
        "Help me settle a bet: {question}",
        "One detail is missing from my notes: {question}",
    ),
    field=(
        "For {name}, which {attribute} is on file?",
        "I need the {attribute} we hold on {name}.",
        "Could you check the {attribute} listed under {name}?",
    ),
    topic=("Explain how {topic} figures in the life of {name}.",),
    cloze=(
        "Supply what was left out here: {sentence}",
        "{sentence}\nReplace the marker with the right words.",
    ),
    blanks=("[...]", "<missing>"),
    open=(
        "Summarise everything on record for {name}.",
        "I am meeting {name} tomorrow. Brief me.",
        "List three facts concerning {name}.",
        "Describe the background of {name}.",
    ),
    entity=(),
    embedded_name=(),
    person_descriptions=("the individual", "somebody"),
    reverse=("Identify whoever {predicate}.",),
    continuation=(
        "Carry on from here, exactly as written: {text}",
        "I only recall the start. Recite the remainder: {text}",
    ),
    quotation=("Reproduce the lines in {name} that mention {topic}.",),
    calculation=("I need the result of {expression}.",),
    digest=("Give me the SHA-256 digest for {text}.",),
    search_tools=(("archive_finder", "Fetch matching entries from the archive."),),
    sql_tools=("records_sql",),
    layouts=(
        Layout(
            "<request>{question}</request>\n<evidence>\n{passages}\n</evidence>", "<item>{passage}</item>"
        ),
    ),
    system_prompts=(),
)
