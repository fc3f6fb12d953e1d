"""What the tests of the service do as its operator."""
import shlex
import signal
from pathlib import Path

from tests.e2e.harness import SERVICE, wait_until
from tests.e2e.trees import MIB, frames

# With these, a job runs for a quarter of a minute unless something ends it.
LONG_SHOT = frames(60, MIB, "long")
SLOWLY = ("--limit-rate", "4M")


def framewired(site, *arguments):
    return site.receiver.run(SERVICE, *arguments, "--config", site.service.config, check=False)


def events(site, message, log=None):
    """The log's lines with this message, each as a dict."""
    lines = [line for line in (log or site.service.log()).split("\n")[:-1] if line.startswith("time=")]
    parsed = [dict(field.split("=", 1) for field in shlex.split(line)) for line in lines]
    return [event for event in parsed if event["msg"] == message]


def reload(site):
    before = site.service.log().count("reloaded")
    site.service.process.signal(signal.SIGHUP)
    wait_until(lambda: site.service.log().count("reloaded") > before)


def configure(site, service="", volume=""):
    """Add settings for the service and for its last volume, and reload."""
    config = site.service.config
    before = site.receiver.call(Path.read_text, config)
    site.receiver.call(Path.write_text, config, f"{service}\n{before}{volume}\n")
    reload(site)


def add_key(site, name, *rights):
    """Returns the flags with which a client uses it."""
    assert framewired(site, "key", "add", name, *rights).status == 0
    reload(site)
    return "--key", site.service.state / f"{name}.key"


def ask(site, command, path="", *flags, **options):
    address = f"fw://{site.service.address}:{site.service.port}/{path}"
    return site.start_client(command, address, *flags, **options).wait()


def start_moving(site, *arguments, **options):
    """Returns the job once some of its bytes have arrived."""
    job = site.start_send(*arguments, **options)
    folder = options.get("to", "in")
    wait_until(lambda: any(each["state"] == "running" and each["bytes"] > 0
                           for each in ask(site, "jobs", f"show/{folder}").report["jobs"]))
    return job
