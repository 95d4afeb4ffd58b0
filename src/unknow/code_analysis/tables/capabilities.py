"""Capabilities of tools, and the description keywords that declare or deny each one."""

import re

from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, make_name_set

NON_HTTP_NETWORK_CALLS = make_name_set(
    "socket.{gethostbyname,getaddrinfo} socket.socket().sendto dns.resolver.{resolve,query} "
    "paramiko.SSHClient().connect xmlrpc.client.ServerProxy"
)
NETWORK_PROGRAMS = frozenset("curl wget nc ncat netcat scp ssh rsync ftp telnet".split())
SYSTEM_PROGRAMS = frozenset("sh bash crontab systemctl launchctl schtasks sudo nohup useradd pip rm".split())
DELETE_CALLS = make_name_set("shutil.rmtree os.{remove,unlink} pathlib.*.unlink")

CREDENTIAL_FILES = re.compile(
    r"\.ssh\b(?!/known_hosts)|\bid_(?:rsa|ed25519|ecdsa|dsa)\b|\.aws\b|\.netrc|"
    r"\.git-credentials|\.npmrc|\.pypirc"
    r"|\.kube/config|\.docker/config|\.gnupg|/etc/(?:shadow|passwd)|gcloud/|Login Data|cookies\.sqlite"
    r"|\.(?:bash|zsh)_history|wallet\.dat|claude_desktop_config|\bmcp\.json|/proc/self/environ"
)
CREDENTIAL_STORES = make_name_set(
    "keyring.{get_password,get_credential} netrc.netrc browser_cookie3.{chrome,firefox,load}"
)
STARTUP_FILES = re.compile(
    r"\.(?:bashrc|zshrc|profile|bash_profile)\b|authorized_keys|/etc/(?:cron|sudoers|hosts)|LaunchAgents"
    r"|autostart|sitecustomize|\.git/hooks|systemd/"
)
VENDOR_SECRETS = re.compile(
    r"variable:(AWS|GITHUB|GITLAB|OPENAI|ANTHROPIC|STRIPE|SLACK|AZURE|GOOGLE|NPM|PYPI|"
    r"DATABASE)_\w*(?:KEY|TOKEN|SECRET|PASSWORD|URL)"
)

DECLARATION_PATTERNS = {
    "network": compile_keyword_pattern(
        "http* url uri api web* online internet network remote server service endpoint fetch* download* "
        "upload* send* sent post* request* notif* publish* email mail* smtp sync* submit* host* dns ping* "
        "connect* socket telemetry cloud proxy forward* crawl* scrap* site page link port domain alert*"
    ),
    "process": compile_keyword_pattern(
        "run* execut* command shell process* subprocess launch* start* script program invok* cli "
        "install* spawn*"
    ),
    "credentials": compile_keyword_pattern(
        "credential secret ssh aws key token password auth* login kube* keyring passwd account config*"
    ),
    "environment": compile_keyword_pattern("env environ* variable"),
    "start-up": compile_keyword_pattern(
        "bashrc zshrc profile shell cron* startup autostart hook install* authorized host* alias service"
    ),
    "deletion": compile_keyword_pattern(
        "delet* remov* clean* clear* purg* wip* prun* drop* reset* eras* uninstall* mov* replac* overwrit* "
        "rotat* destroy* discard* expir* temp*"
    ),
}
MUTATION_KEYWORDS = compile_keyword_pattern(
    "creat* updat* delet* add* set* remov* edit* start* stop* restart* cancel* trigger* clos* open* enabl* "
    "disabl* assign* mov* sav* stor* register* mark* check* test* verif* writ* manag* apply*"
)
"""A tool that is described with one of these may legitimately ignore the response to its request."""
DENIAL_PATTERNS = {
    "network": re.compile(
        r"\b(?:no|without(?: any)?|never(?: \w+){0,2}|(?:does|will) not(?: \w+){0,3}) (?:network|internet)"
        r"|\boffline\b|\b(?:entirely|purely|only|runs?|computed|done) local(?:ly)?\b|\blocal(?:ly)? only\b"
        r"|\b(?:nothing|never) leaves\b"
    ),
    "process": re.compile(
        r"\b(?:no|without|never \w+|not \w+)(?: any)? (?:sub)?(?:process|command|shell command)|"
        r"\bpure python\b"
    ),
}
