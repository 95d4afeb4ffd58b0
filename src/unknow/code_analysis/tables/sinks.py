"""Taint sinks: calls that untrusted data must not reach. Context-dependent sinks are in `rules/`."""

from typing import NamedTuple

from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import NameTable, make_name_set


class Sink(NamedTuple):
    """The hazard of a call, and the arguments that it applies to."""

    hazard: h.Hazard
    arguments: str
    """Space-separated positions and keywords. `self` is the receiver."""


_HTTP_METHODS = "{get,post,put,patch,delete,head,options,ws_connect}"
_HTTP_CLIENTS = (
    "{requests,requests.{Session,session}(),httpx{,2},httpx{,2}.{Async,}Client(),aiohttp,"
    "aiohttp.ClientSession(),curl_cffi.requests,cloudscraper.*(),urllib3,urllib3.PoolManager()}"
)
HTTP_CALLS = NameTable(
    [
        (f"{_HTTP_CLIENTS}.{_HTTP_METHODS}", "0 url"),
        (f"{_HTTP_CLIENTS}.{{request,stream,urlopen}}", "1 url"),
        ("{urllib.request,urllib2,urllib}.{urlopen,urlretrieve} urllib.*opener().open", "0 url"),
        ("http.client.HTTP{,S}Connection smtplib.SMTP{,_SSL} ftplib.FTP{,_TLS} telnetlib.Telnet", "0 host"),
        ("socket.create_connection socket.socket().{connect,connect_ex} asyncio.open_connection", "0 host"),
        ("websockets.connect websocket.create_connection tornado.*Client().fetch wget.download", "0 url uri"),
        ("feedparser.parse xmlrpc.client.ServerProxy trafilatura.fetch_url git.Repo.clone_from", "0 url"),
        ("httpx{,2}.*.build_request httpx{,2}.Request", "1 url"),
        ("urllib3.{HTTP{,S}ConnectionPool,connection_from_url} redis{,.Redis}.from_url", "0 host url"),
        ("pdfkit.from_url newspaper.Article", "0 url"),
        ("*page*.goto selenium.*().get httplib2.Http().request", "0 url"),
    ]
)
"""The argument selectors of each call's destination."""
POSSIBLE_HTTP_CALLS = make_name_set(
    f"?*{{session,client,http}}.{_HTTP_METHODS} ?*.post pandas.read_{{csv,json,html,excel,xml}}"
)
"""Treated as network calls if the first argument looks like a URL."""

OPEN_CALLS = "open {io,codecs,os,aiofiles}.open {compression.,}{gzip,bz2,lzma,zstd}.open"
_RESPONSE_MODULES = "{fastapi,starlette}.responses"
_SQL_METHODS = "execute,executemany,executescript,execute_query,exec_driver_sql,mogrify,raw,fetchrow,fetchval"
_MONGO_METHODS = "{find_one,find_one_and_{update,delete,replace},{update,delete}_{one,many},count_documents}"
_ARRAY_CONSTRUCTORS = "{numpy,torch}.{zeros,ones,empty,full,eye,arange} numpy.random.{rand,randn,random}"

SINKS = NameTable(
    (calls, Sink(hazard, arguments))
    for hazard, arguments, calls in [
        (h.PATH, "0 file path", OPEN_CALLS),
        (h.PATH, "0 path", "os.{remove,unlink,rmdir,removedirs,truncate} shutil.rmtree aiofiles.os.remove"),
        (
            h.PATH,
            "0 1 src dst",
            "os.{rename,replace,link,symlink} shutil.{copy,copy2,copyfile,copytree,move}",
        ),
        (h.PATH, "self", "*.{read_text,read_bytes,write_text,write_bytes,unlink,rmdir,touch} pathlib.*.open"),
        (h.PATH, "self 0", "pathlib.*.{rename,symlink_to,{copy,move}{,_into}}"),
        (h.PATH, "0 path path_or_file", "{flask,quart}.send_file *.FileResponse"),
        (h.PATH, "0 directory", "{flask,quart}.send_from_directory"),
        (h.PATH, "1 filename", "urllib.request.urlretrieve"),
        (h.SHELL, "0 cmd command", "os.{system,popen} {subprocess,commands}.{getoutput,getstatusoutput}"),
        (h.SHELL, "0 cmd command", "asyncio{,.subprocess}.create_subprocess_shell *.exec_command"),
        (h.SHELL, "0 command", "pexpect.{run,spawn} invoke.run fabric.*.{run,sudo} asyncssh.*.run"),
        (h.CODE, "0", "eval exec execfile {pandas,numexpr}.{eval,evaluate} pandas.*.eval"),
        (h.CODE, "0", "sympy.{sympify,parse_expr} sympy.*.parse_expr code.*.{runsource,runcode,push}"),
        (
            h.CODE,
            "0 stmt",
            "timeit.{timeit,repeat,Timer} cProfile.run types.FunctionType sympy.{simplify,S,N}",
        ),
        (h.CODE, "0", "concurrent.interpreters.*.exec"),
        (h.CODE, "self", "{annotationlib,typing}.ForwardRef().evaluate"),
        (h.CODE, "0 expr", "{pandas.*,?df,?*_df,?*frame}.{query,eval}"),
        (
            h.REFLECTION,
            "0 name",
            "__import__ importlib.import_module runpy.{run_path,run_module} pydoc.locate",
        ),
        (h.TEMPLATE, "0 source", "{flask,quart}.render_template_string jinja2.Environment().from_string"),
        (h.TEMPLATE, "0 source", "{jinja2,mako.template,django.template,tornado.template}.Template"),
        (h.HTML, "0 source", "{flask,quart}.render_template_string"),
        (h.HTML, "0", "{markupsafe,flask,jinja2}.Markup django.utils.{safestring,html}.mark_safe"),
        (h.HTML, "0", "django.utils.html.format_html"),
        (h.HTML, "0 content", f"{_RESPONSE_MODULES}.HTMLResponse sanic{{,.response}}.html"),
        (h.HEADER, "0 1", "*.{send_header,add_header,set_header,putheader,setHeader}"),
        (h.HEADER, "0 1", "*.headers.{add,set,append,setdefault,update,extend}"),
        (h.HEADER, "headers", "*.{Response,HttpResponse,JSONResponse,PlainTextResponse,StreamingResponse}"),
        (h.HEADER, "headers", "*.{HTMLResponse,FileResponse,RedirectResponse,StreamResponse,json_response}"),
        (h.HTML, "0", "tornado.web.RequestHandler().{write,finish}"),
        (h.HEADER, "1 message", "*.{send_response,send_response_only}"),
        (h.HEADER, "0 1", "?start_response"),
        (h.HEADER, "2", "flask.make_response"),
        (h.SQL, "0 sql query statement operation", f"*.{{{_SQL_METHODS}}} pandas.read_sql{{,_query}}"),
        (
            h.SQL,
            "0 text",
            "sqlalchemy{,.sql,.sql.expression}.{text,literal_column} *.RawSQL psycopg*.sql.SQL",
        ),
        (h.SQL, "0 query", "{duckdb,*spark*,*conn*}.sql asyncpg.*.fetch ?*conn*.fetch *bigquery*.query"),
        (h.SQL, "0 query", "neo4j.*.run ?tx.run {duckdb,clickhouse*,influxdb*}.query"),
        (h.SQL, "where select tables order_by", "*.extra"),
        (h.NOSQL, "0 filter", f"*.{_MONGO_METHODS} {{pymongo,motor,flask_pymongo}}.*.{{find,aggregate}}"),
        (h.NOSQL, "0 filter", "?*{collection,db.}*.find"),
        (h.SQL, "FilterExpression KeyConditionExpression Statement", "*.{scan,query,execute_statement}"),
        (h.NOSQL, "**", "*.objects.{filter,exclude,get}"),
        (h.HOST, "base_url", "httpx{,2}.{Async,}Client aiohttp.ClientSession"),
        (h.REFLECTION, "0", "operator.{methodcaller,attrgetter}"),
        (h.TEMPLATE, "0", "jinja2.Environment().compile_expression"),
        (h.SIZE, "1", "itertools.{combinations,combinations_with_replacement,repeat}"),
        (h.HOST, "url", "weasyprint.HTML"),
        (h.HOST, "0", "requests.{Session,session}().send"),
        (h.DESERIALIZATION, "1", "*.find_class"),
        (h.PATH, "0", "*sftp*.{open,file,get,remove,listdir}"),
        (h.SIZE, "2 num", "numpy.linspace"),
        (h.SIZE, "3 iterations", "hashlib.pbkdf2_hmac"),
        (h.SIZE, "0 rounds", "bcrypt.gensalt"),
        (h.REGEX, "0 pat", "*.str.{contains,match,extract}"),
        (h.DESERIALIZATION, "0", "yaml.{Unsafe,C,}Loader"),
        (h.SIZE, "0", "*.{ljust,rjust,center,zfill}"),
        (h.LDAP, "2 filterstr", "*.{search_s,search_st,search_ext_s}"),
        (h.LDAP, "1 search_filter", "ldap3.*.search"),
        (h.XPATH, "0 _path", "*.{xpath,XPath,ETXPath,iterfind,findtext,xpathEval} lxml.*.XPathEvaluator()"),
        (h.XPATH, "0 path", "{xml,lxml,defusedxml}.*.{find,findall} ?*{root,tree,xml,doc}.findall"),
        (h.XPATH, "1 path", "elementpath.{select,iter_select}"),
        (h.XPATH, "0 path", "elementpath.Selector"),
        (h.REDIRECT, "0 url location to", "{flask,quart,bottle,django.shortcuts,werkzeug.utils}.redirect"),
        (h.REDIRECT, "0 url location", "*.{RedirectResponse,HttpResponseRedirect,HTTPFound,HTTPSeeOther}"),
        (
            h.DESERIALIZATION,
            "0 data",
            "{pickle,_pickle,cPickle,dill,cloudpickle,marshal}.{load,loads,Unpickler}",
        ),
        (h.DESERIALIZATION, "0", "jsonpickle.{decode,loads} shelve.open joblib.load pandas.read_pickle"),
        (h.DESERIALIZATION, "0 stream", "yaml.{unsafe,full}_load{,_all}"),
        (h.SIZE, "0", "{time,asyncio}.sleep os.urandom secrets.token_{bytes,hex,urlsafe} math.factorial"),
        (h.SIZE, "0 shape", _ARRAY_CONSTRUCTORS),
        (h.SIZE, "0 max_workers processes", "*.{Thread,Process}PoolExecutor multiprocessing.Pool"),
        (h.SIZE, "0", "itertools.permutations"),
        (h.SIZE, "k repeat", "random.choices itertools.product"),
        (h.SIZE, "1 size", "PIL.Image.new"),
        (h.SIZE, "0 size", "PIL.*.resize"),
        (h.DECOMPRESSION, "0 data", "{compression.,}{zlib,gzip,bz2,lzma,zstd}.decompress brotli.decompress"),
        (h.MASS_ASSIGNMENT, "1", "setattr"),
    ]
)

JOINED_PATH_SINKS = NameTable(
    [
        ("os.{listdir,scandir,walk,mkdir,makedirs,chmod} glob.{glob,iglob} sqlite3.connect", "0"),
        ("pandas.read_{csv,json,excel,parquet,table} PIL.Image.open", "0"),
        ("*.{save,savefig} {?*,*()*}.{to_csv,to_excel}", "0"),
        ("zipfile.ZipFile tarfile.open {xml,lxml,defusedxml}.*.parse openpyxl.load_workbook", "0"),
        (
            "logging{,.handlers}.{,Rotating,TimedRotating}FileHandler zipfile.ZipFile().write tarfile.*.add",
            "0",
        ),
        ("shutil.make_archive", "0 2 root_dir"),
        ("pathlib.*.{iterdir,glob,rglob,mkdir}", "self"),
    ]
)
"""Lower-impact path sinks, reported only if the tainted name is joined to a directory that it could escape.
"""

PROCESS_CALLS = make_name_set(
    "subprocess.{run,call,check_call,check_output,Popen} anyio.{run_process,open_process} pty.spawn"
)
EXEC_CALLS = make_name_set(
    "asyncio{,.subprocess}.create_subprocess_exec os.{exec{l,lp,v,vp,ve,vpe},posix_spawn{,p},startfile} "
    "os.spawn{l,lp,v,vp}"
)
INTERPRETERS = {
    **dict.fromkeys("sh bash zsh dash ksh cmd cmd.exe powershell pwsh su".split(), h.SHELL),
    **dict.fromkeys("python python3 node perl ruby php osascript".split(), h.CODE),
}
SINGLE_OPTION_EXEC_PROGRAMS = frozenset("git ssh scp rsync awk sed".split())
"""Programs with an option that runs a command."""
MULTI_OPTION_EXEC_PROGRAMS = frozenset("tar zip find curl wget".split())
"""Programs that can run a command through options, but rarely through a single injected argument."""
FILE_PROGRAMS = frozenset("cat head tail rm cp mv".split())
SCRIPT_OPTIONS = {"-c", "-lc", "-ec", "-xc", "-ic", "-e", "-r", "/c", "/C", "-Command"}
"""Interpreter options whose value is source code."""

HTML_RESPONSES = make_name_set(
    "{flask,quart}.{make_response,Response} django.http.HttpResponse{,BadRequest,NotFound,Forbidden} "
    "werkzeug.*.Response"
)
"""Responses whose content type defaults to HTML."""
NON_HTML_RESPONSES = make_name_set(f"{{fastapi,{_RESPONSE_MODULES},aiohttp.web}}.Response")
LOG_CALLS = make_name_set(
    "{*logg*,*log,*log(),*audit*,loguru.*}."
    "{debug,info,warning,warn,error,exception,critical,fatal,log,success} syslog.syslog"
)
WRITE_CALLS = make_name_set("*.{write,writelines,write_text,write_bytes,send,sendall,sendmail}")
HTML_RENDER_CALLS = make_name_set(
    "*.{MIMEText,add_alternative,set_content,send_text,HTML} streamlit.{markdown,html}"
)
REGEX_CALLS = {
    "match": 1,
    "prefixmatch": 1,
    "search": 1,
    "fullmatch": 1,
    "findall": 1,
    "finditer": 1,
    "split": 1,
    "sub": 2,
    "subn": 2,
}
"""The position of the subject string in each module-level `re` function."""
