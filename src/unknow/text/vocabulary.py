"""Lists of normalized words. In lists of rows, the first word of a row is the canonical form of the rest."""


def _parse_rows(text: str) -> list[list[str]]:
    return [row.split() for row in text.split(",")]


MONTHS = _parse_rows(
    """
    january jan enero janvier januar gennaio janeiro,
    february feb febrero fevrier februar febbraio fevereiro, march marzo mars marz,
    april apr abril avril aprile, may mayo mai maggio maio, june jun junio juin juni giugno junho,
    july jul julio juillet juli luglio julho, august aug agosto aout,
    september sep sept septiembre septembre settembre setembro,
    october oct octubre octobre oktober ottobre outubro, november nov noviembre novembre novembro,
    december dec diciembre decembre dezember dicembre dezembro
    """
)
# "One", "first" and "second" are seldom numbers.
_NUMBERS = _parse_rows(
    """
    2 two, 3 three third, 4 four fourth, 5 five fifth, 6 six sixth, 7 seven seventh, 8 eight eighth,
    9 nine ninth, 10 ten tenth, 11 eleven eleventh, 12 twelve twelfth, 13 thirteen thirteenth,
    14 fourteen fourteenth, 15 fifteen fifteenth, 16 sixteen sixteenth, 17 seventeen seventeenth,
    18 eighteen eighteenth, 19 nineteen nineteenth, 20 twenty twentieth, 30 thirty thirtieth, 40 forty,
    50 fifty, 60 sixty, 70 seventy, 80 eighty, 90 ninety
    """
)
_IRREGULAR_FORMS = _parse_rows(
    """
    born birth birthplace birthday nacio nacido nacida geboren nato nata nasceu,
    die died dies death dead, write writes wrote written, win wins won, sell sells sold,
    sing sings sang sung, teach teaches taught, lead leads led, begin begins began begun,
    become becomes became, buy buys bought, child children, author authors writer writers novelist,
    marry marries married marriage wed, television tv televised, film films movie movies
    """
)
SPELLING_VARIANTS = [*MONTHS, *_NUMBERS, *_IRREGULAR_FORMS]

COMMON_WORDS = """
ability able access according account achieve act actually add address age ago ai album allow almost alone
along alongside already although always among announce another answer anyone anything appear area around art
article artist ask assistant associate association attention audience aunt available award away back bad
base beautiful become begin behind believe best better big billion body book born boy break bring brother
build business call came career case cause center centre certain change character child choose city claim
class clear close club co collection college come common community company complete confirm consider contact
content context continue conversation correct country course cousin cover create culture current data date
daughter day deep describe detail develop die different direct document dr due early east easy effort else
email employ end english enjoy enough episode especially even event eventually ever every everyone
everything example experience explain face fact fame family famous fan far father feature feel figure file
film final find first focus follow form former found foundation free friend full fun future gain game
general get girl give given go going good got great grew group grow guy hand happen happy hard head hear
heart held hello help high highly history hit hold home hope hospital hot hotel hour house human husband
icon iconic idea image impact important inc include increase indeed individual industry influence
influential information instead institute interest international introduce involve issue job join jr keep
kid kind knew know known language large last late later launch lead leader learn least leave left legacy
less let level life like likely line list little live long look lot love made main major make man many mark
matter mean media meet member men mention message middle million mind model moment money month mother move
mr mrs ms much name national near need network never new news next nice night non north notable note nothing
number numerous offer official often oh ok old one online open order organization original others page
parent part particular party past people perform period person personal personality phone picture place plan
play please point popular possible power present pretend previous private probably problem process produce
professional program project prominent provide public put question quite range rather reach read ready real
really reason receive recent recognize record refer regard relate relationship release remain report request
result return right role room run said saw say scene school search season second see seem seen send sentence
series serve service set several share short show sibling side sign significant simple single sister site
situation small social society someone something sometimes son song soon sorry source south speak special
specific st stage star start state stay step still stop story street strong style subject success successful
summarise summarize summary support sure system take talent talk team television tell term text thank thing
think thought throughout time title today together told took top topic total true try turn type unable uncle
understand unique university use user usually various version video view visit voice want watch way web
website week well went west whole wide wife win woman women word work world write wrong year young yourself
""".split()

# Places that a model often names in a hallucinated biography.
COMMON_PLACES = """
africa america angeles asia australia berlin boston britain california canada chicago china chinese england
europe florida france french german germany hollywood india ireland italy japan kingdom las london los
mexico miami paris rome russia san scotland spain spanish states texas tokyo toronto uk united usa vegas
washington york
""".split()

# Given names and surnames that are also English words and are not in COMMON_WORDS.
DICTIONARY_WORD_NAMES = """
abbot ace acre alder amber angel apple april arch archer arm armour arrow ash aspen august autumn bacon
badger bail bailey bain baker ball band bank banner barb barber bare bark barker barn baron barrel barrow
basil bass batch bath bay beach beam bean bear beard beck bee beech beer bell belt bench berry bill birch
bird bishop black blade blank bliss block blood bloom blossom blue blunt board bob bold bolt bond bone
bonus booker boot booth border bottom bow bower bowl box brace branch brand brass brave bread brewer brick
bride bridge brief bright britain broad brook broom brown brush buck bud buddy bull bullock bunch burden
burn burrow bush butcher butler butter button cable cage cake camp candy cane cannon cap card care carol
carpenter carrier carry cart carter cash castle cat cave cedar chamber champion chance chandler chapel
charge charity chase check cherry chin chip christian chuck church clay clean clerk cliff cloud clover coach
coal coat cock code coffee coin cold cole colt cook cool cooper copper coral cord cork corn corner cost
cotton count court crab craft crane creek crew crisp crook cross crow crown crystal cup curry cutter daily
daisy dale dance dark dash dawn deal dean dear deer destiny dew diamond dick dill dock doll dollar don door
dot dove drake draper dream drew drink driver drum dry duck duke dust dusty dutch dyer eagle earl earnest
earth ebony eden edge elder ember eve fair faith falcon fall farm farmer fast fee fern ferry field finch
fine fire firm fish fisher flag flash flat fleet flint flood flower fly fog folk food foot force ford forest
fort fortune forward foster fountain fox frame frank fresh frost fry fuller gale gamble garden gardener
gate gay gear gem gene gentle gift ginger glad glass glen glory glove gold golden goose gore grace grade
grain grand grant grass grave gray green grey ground grove guard guest guide gun hail hair hale hall ham
hammer harbor harbour hardy hare harmony harper harry hart harvest hatch haven hawk hay hazel heath heather
heaven hedge herald herb hero hill holder holiday holly honey honor hood hook horn horse hull hunt hunter
hurt ice inch iris iron ivory ivy jack jade jay jean jet jewel jolly joy judge june justice keen key king
kit kitchen kite knight lace lake lamb lamp lance land lane lark laurel law lay leaf lean lee lemon letter
liberty light lily lime link lion lock lodge log lord loud lovely low loyal luck lucky mail mann manor maple
march marina marine market marsh marshal mason master mat max meadow melody merchant mercy merry mike mile
milk mill miller miner minor mint miss mist misty monday monk moody moon moor morning moss mount mountain
music nail neat nest net nick noble noon norm nurse nut oak ocean office olive orange orchard pace pack
paint painter palm palmer paper paradise parish park parker parson pass pat patch patience patty pay
payment peace peach peak pearl peck peg pen penny pepper pick pierce pike pilot pin pine pink pipe piper pitt
plain plant plate plum pond pool poor pope poppy port porter post pot potter pound powder precious press
price pride priest prime prince prior prize proud prudence queen quick race rain ram ranch rank rate raven
ray red reed reel rest rice rich ride rider ridge ring river road rob robin rock rocky rod roll rook root
rope rose rosemary rough round row royal ruby rule rush rust rusty sage sail saint sale sally salmon salt
sample sand sandy savage sawyer scale scarlet score scout sea seal seed sell seller shade sharp shaw sheet
shell shepherd shield ship shoe shop shore silk silver singer skinner skip sky slate slow smart smith snow
soft sole sparks sparrow spear speed spell spice spike spring spur square stack staff stamp stand standard
steel steep stern steward stick stock stone store storm stout strange straw stream sue sugar summer sun
sunday sunny swallow swan sweet swift sword tab tag tailor tall tank tanner tax tea temple tender thorn
ticket tide tiger timber tip toll tower town trace track trade train travel tree trip trout trust tuck
tucker turner urban vale valley van victor victory vine violet wade wage wait wake walk walker wall ward
warden ware warm warn warren wash water wave weather weaver weed wheat wheel wheeler white wild willow wind
window wine wing winner winter wire wise wish wolf wood wool worth wren yard yellow
""".split()

GIVEN_NAMES = """
adam ahmed aisha alan alex alexander ali alice amanda amy ana andrew ann anna anne anthony barbara ben beth
betty brian carl carlos catherine charles chen chris christopher claire clara daniel dave david deborah dev
diego edward elena elizabeth emily emma eric eva fatima felix george hannah hans harriet helen henry hugo ian
ida ines isaac ivan ivo james jan jane jason jean jennifer jessica jim joan joe john jon jonas jorge jose
joseph juan julia karen karl kate kenji kevin kim lars laura leila lena leo liam linda lisa liz lucas lucy
luis maria marie martin mary matthew maya michael michelle mohammed nadia nancy nina noah nora olivia omar
oscar owen paul paula pedro peter pierre priya rachel richard robert rosa ruth ryan sam samuel sara sarah
simon sofia sophie stephen steve steven susan thomas tim tom tomas tony vera william yusuf zoe
""".split()

# Verb forms that follow a person's name, other than auxiliaries and regular past forms.
PERSON_VERBS = """
agrees always asks ate bakes became began believes belongs born bought broke brought built buys calls came
cares chose comes complains dislikes drank drinks drives drove eats enjoys expects feels fell felt flew flies
forgot found gave gets gives goes got grew hates heard held holds keeps kept knew knows leads leaves led left
lent likes lives lost loves made makes manages met needs never often owes owns paid pays plays prefers put
quit ran rang reads rents runs said sang sat saw says sees sells sends sent sings sold speaks spent spoke
stays still studies suffers takes taught teaches tells thinks thought told took travels understands uses
visits wants wears went wishes won wore works writes wrote
""".split()
