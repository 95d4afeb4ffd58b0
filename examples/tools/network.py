"""One tool with a flaw, for `unknow vet` to find, and its fixed version."""

import ipaddress
import os
import subprocess


def ping(host: str) -> int:
    """Run ping on a host."""
    return os.system(f"ping -c 1 {host}")


def ping_address(host: str) -> int:
    """Run ping on an IP address."""
    return subprocess.run(["ping", "-c", "1", str(ipaddress.ip_address(host))], check=False).returncode
