"""Taint sources, entry point markers, and the calls that produce provenance tags."""

import re

from unknow.code_analysis.tables.name_patterns import NameTable, compile_keyword_pattern, make_name_set

TOOL_MARKERS = frozenset(
    "tool resource prompt call_tool read_resource get_prompt function_tool kernel_function tool_plain "
    "ai_function register_for_llm register_for_execution register_tool add_tool add_resource add_prompt "
    "Tool FunctionTool StructuredTool from_function from_defaults".split()
)
"""A function is a tool if one of these decorates it, or is called with it."""
TOOL_KEYWORDS = frozenset({"on_call_tool", "on_read_resource", "on_get_prompt"})
TOOL_METHODS = frozenset("_run _arun run arun forward execute call run_tool __call__".split())
"""Methods that are entry points in a class whose base class name contains "Tool"."""
ROUTE_DECORATORS = frozenset("route get post put patch delete websocket api_route custom_route".split())
ROUTE_CALLS = frozenset("add_url_rule add_api_route add_route add_get add_post Route re_path".split())
COMMAND_DECORATORS = frozenset("command group callback option argument fixture".split())
"""Decorators of functions whose arguments come from the operator, and are therefore trusted."""
HTML_FRAMEWORKS = ("flask", "quart", "bottle")
"""Frameworks that send a route's string result as HTML."""

REQUEST_OBJECTS = make_name_set("{flask,quart,bottle}.request request cgi.FieldStorage()")
CGI_VARIABLES = re.compile(
    r"QUERY_STRING|PATH_INFO|REQUEST_URI|HTTP_(?:COOKIE|REFERER|USER_AGENT|HOST|X_\w+)"
)
REQUEST_PARAMETERS = frozenset({"request", "req"})
HANDLER_REQUEST_FIELDS = frozenset(
    {"path", "headers", "rfile", "request", "get_argument", "get_body_argument"}
)
"""The attributes of `self` that hold request data in a request handler or view class."""
TRUSTED_REQUEST_FIELDS = frozenset("app state user session method remote_addr client endpoint".split())
INJECTED_TYPES = frozenset(
    "Context RunContext ToolContext Session AsyncSession Response BackgroundTasks".split()
)
"""The types of parameters that the framework injects."""

SETTING_NAME_PATTERN = compile_keyword_pattern(
    "base root allowed allow* whitelist* trusted safe dest destination workspace sandbox db database conn "
    "connection cursor session client collection logger config settings cfg ctx context app server mcp "
    "max* timeout (upload|output|out|extract|target|storage|data|log|cache|work)_(dir*|folder|to) "
    "(extract|log|key|cert|xml|archive|tar|zip)_(path|file)"
)
"""Parameter names that, in a plain function, denote a location or limit configured by the operator."""

READ_CALLS = NameTable(
    [
        ("open {io,os,codecs,aiofiles}.open *.{read_text,read_bytes} pathlib.*.open", "a file"),
        ("*.{fetchone,fetchall,fetchmany,execute,find_one} redis.*.{get,hget,lpop,rpop}", "a database"),
        ("*.{recv,recvfrom}", "the network"),
        ("input sys.stdin.{read,readline}", "standard input"),
    ]
)
ARCHIVE_OPENERS = make_name_set("tarfile.{open,TarFile} tarfile.TarFile.open zipfile.ZipFile")
SECURE_RANDOM_CALLS = make_name_set(
    "os.urandom secrets.{token_bytes,token_hex,token_urlsafe,choice,randbits,randbelow} uuid.uuid4 "
    "*.{get_random_bytes,gensalt,generate_key} random.SystemRandom Crypto*.Random.new nacl.utils.random "
    "tempfile.{mkstemp,mkdtemp,NamedTemporaryFile,TemporaryDirectory}"
)
WEAK_RANDOM_CALLS = make_name_set(
    "{random,random.Random()}.{random,randint,randrange,choice,choices,sample,randbytes,getrandbits} "
    "numpy.random.{bytes,randint}"
)
CLOCK_CALLS = make_name_set(
    "time.{time,time_ns,monotonic,strftime,ctime,asctime} datetime.*.{now,utcnow,today} uuid.uuid1"
)
PREDICTABLE_VALUE_CALLS = make_name_set(
    "os.{getpid,getuid,getlogin,getcwd,uname} socket.{gethostname,getfqdn} platform.node uuid.getnode "
    "getpass.getuser itertools.count"
)
"""Calls whose results are public or easy to enumerate."""
PURE_CALLS = make_name_set(
    "bytes bytearray str int len list tuple set frozenset range chr base64.{b64,urlsafe_b64}{en,de}code "
    "bytes.fromhex binascii.{unhexlify,hexlify} hashlib.{md5,sha1,sha256,sha512} struct.pack codecs.decode "
    "zlib.decompress *.{encode,decode,digest,hexdigest,ljust,rjust,zfill,to_bytes,upper,lower,strip,join}"
)
"""Calls whose result is constant if their arguments are."""
CALLBACK_POSITIONS = NameTable(
    [
        ("asyncio.to_thread anyio.to_thread.run_sync functools.partial *.{run_in_threadpool,submit}", 0),
        ("*.{add_task,start_soon} atexit.register map", 0),
        ("*.run_in_executor", 1),
    ]
)
"""The position of a callback that is invoked with the arguments after it."""
