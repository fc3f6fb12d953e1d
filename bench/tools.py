"""Framewire and the packaged peers, each with its best flags. Every server asks for a secret made for the one run."""

import json
import secrets
import shlex
from functools import partial
from pathlib import Path

from . import machine
from .processes import command, run
from .rig import Job, Plan, Server, Tool


def _port(job: Job) -> int:
    return job.rig.receiver.call(machine.free_port, job.rig.address)


def _write_private(path: Path, text: str) -> Path:
    path.touch(0o600)
    path.write_text(text)
    return path


def _hand_to_sender(job: Job, name: str) -> Path:
    text = job.rig.receiver.call(Path.read_text, job.receiver_state / name)
    return job.rig.sender.call(_write_private, job.sender_state / name, text)


def service(job: Job, volume: Path) -> tuple[Server, Path, str]:
    """A framewired, the sender's key for it, and the address of its volume."""
    rig, port = job.rig, _port(job)
    program = rig.programs / "framewired"
    rig.receiver.call(run, program, "init", job.receiver_state, "--volume", f"bench={volume}", "--listen",
                      rig.address, "--port", port, "--metrics", "off", "--allow-unencrypted")
    server = Server(command(program, "--config", job.receiver_state / "framewired.toml"), port, "listening on")
    return server, _hand_to_sender(job, "client.key"), f"fw://{rig.address}:{port}/bench/"


def _sending(job: Job, server: Server, *words: object) -> Plan:
    return Plan([command(job.rig.programs / "framewire", "send", "--json", *job.rig.send_flags, *words)], [server],
                transport=lambda clients: str(json.loads(clients[0].stdout)["transport"]))


def framewire(job: Job, flags: tuple[str, ...] = ()) -> Plan:
    server, key, volume = service(job, job.landing)
    return _sending(job, server, "--key", key, *flags, job.source, volume)


# No deltas, temporary names, compression or checksums: the least work that rsync can do.
RSYNC = ("rsync", "--recursive", "--times", "--whole-file", "--inplace", "--no-compress", "--checksum-choice=none",
         "--sockopts=TCP_NODELAY")


def _shares(job: Job, ways: int) -> list[str]:
    """Cuts the list of files into runs of about equal bytes."""
    shares: list[list[str]] = [[] for _ in range(ways)]
    before = 0
    for name, size in job.workload.files():
        shares[before * ways // job.workload.total_bytes].append(f"{name}\n")
        before += size
    return ["".join(share) for share in shares if share]


def rsync_daemon(job: Job, ways: int) -> Plan:
    rig, port, password = job.rig, _port(job), secrets.token_hex()
    passwords = rig.receiver.call(_write_private, job.receiver_state / "passwords", f"bench:{password}\n")
    config = rig.receiver.call(_write_private, job.receiver_state / "rsyncd.conf", "\n".join([
        "log file = /dev/stderr", "reverse lookup = no", "socket options = TCP_NODELAY",
        "[bench]", f"path = {job.landing}", "read only = no",
        "uid = 0", "gid = 0", "auth users = bench", f"secrets file = {passwords}", ""]))
    rig.receiver.call(Path.mkdir, job.landing / job.source.name)
    selections: list[list[str]] = [[]]
    if ways > 1:
        selections = [[f"--files-from={rig.sender.call(_write_private, job.sender_state / f'share{index}', share)}"]
                      for index, share in enumerate(_shares(job, ways))]
    target = f"rsync://bench@{rig.address}:{port}/bench/{job.source.name}/"
    return Plan(
        servers=[Server(command("rsync", "--daemon", "--no-detach", f"--config={config}", f"--address={rig.address}",
                                f"--port={port}"), port)],
        clients=[command(*RSYNC, *selection, f"{job.source}/", target, RSYNC_PASSWORD=password)
                 for selection in selections])


def _sshd(job: Job) -> tuple[Server, Path, Path]:
    """An sshd with keys of its own, and the sender's key and known-hosts file for it."""
    rig, port, state = job.rig, _port(job), job.receiver_state
    for key in ("host", "user"):
        rig.receiver.call(run, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", state / key)
    rig.receiver.call(Path.mkdir, Path("/run/sshd"), exist_ok=True)
    host_key = rig.receiver.call(Path.read_text, state / "host.pub")
    known = rig.sender.call(_write_private, job.sender_state / "known_hosts", f"[{rig.address}]:{port} {host_key}")
    config = rig.receiver.call(_write_private, state / "sshd_config", "\n".join([
        f"ListenAddress {rig.address}:{port}", f'HostKey "{state}/host"', f'AuthorizedKeysFile "{state}/user.pub"',
        "AuthenticationMethods publickey", "StrictModes no", "UsePAM yes", "PidFile none", "MaxStartups 64",
        "Ciphers aes128-gcm@openssh.com", "Compression no", "Subsystem sftp internal-sftp", ""]))
    return Server(command("/usr/sbin/sshd", "-D", "-e", "-f", config), port), _hand_to_sender(job, "user"), known


def _ssh(job: Job) -> tuple[Server, str, str]:
    """An sshd, the command that logs in to it, and the login."""
    server, key, known = _sshd(job)
    ssh = f"ssh -F none -T -p {server.port} -i '{key}' -o 'UserKnownHostsFile=\"{known}\"' -o BatchMode=yes"
    return server, ssh, f"root@{job.rig.address}"


def rsync_ssh(job: Job) -> Plan:
    server, ssh, login = _ssh(job)
    return Plan([command(*RSYNC, "--rsh", ssh, job.source, f"{login}:{job.landing}/")], [server])


def no_service(job: Job) -> tuple[Server, tuple[str, ...], str]:
    """An sshd, the flags with which framewire goes through it, and the login."""
    server, ssh, login = _ssh(job)
    far_end = shlex.join(["env", f"XDG_STATE_HOME={job.receiver_state}", str(job.rig.programs / "framewired")])
    return server, ("--ssh", ssh, "--remote-program", far_end), login


def framewire_ssh(job: Job) -> Plan:
    server, flags, login = no_service(job)
    return _sending(job, server, *flags, job.source, f"{login}:{job.landing}/")


def gridftp(job: Job) -> Plan:
    rig, port, name = job.rig, _port(job), secrets.token_hex(12)
    server = command("/usr/sbin/globus-gridftp-server", "-control-interface", rig.address, "-data-interface",
                     rig.address, "-port", port, "-allow-anonymous", "-anonymous-names-allowed", name,
                     "-anonymous-user", "root", "-allow-root", "-restrict-paths", job.landing, "-blocksize", 1 << 20)
    client = command("globus-url-copy", "-r", "-cd", "-fast", "-pp", "-cc", 2, "-bs", 1 << 20,
                     f"{job.source.as_uri()}/", f"ftp://{name}:x@{rig.address}:{port}{job.landing}/{job.source.name}/")
    return Plan([client], [Server(server, port)])


def rclone(job: Job) -> Plan:
    """SFTP to OpenSSH, which is faster than rclone's own SFTP and WebDAV servers for large files and for small."""
    server, key, known = _sshd(job)
    client = command("rclone", "copy", "--config=", "--transfers=8", "--no-check-dest", "--ignore-checksum",
                     "--buffer-size=0", "--sftp-chunk-size=255k", "--sftp-disable-hashcheck", "--sftp-shell-type=none",
                     f"--sftp-host={job.rig.address}", f"--sftp-port={server.port}", "--sftp-user=root",
                     f"--sftp-key-file={key}", f"--sftp-known-hosts-file={known}",
                     job.source, f":sftp:{job.landing}/{job.source.name}")
    return Plan([client], [server])


FRAMEWIRE: dict[str, Tool] = {
    "framewire": framewire,
    "framewire-clear": partial(framewire, flags=("--no-encrypt",)),
    "framewire-ssh": framewire_ssh,
}
PEERS: dict[str, Tool] = {
    "rsync": partial(rsync_daemon, ways=1),
    "rsync-x4": partial(rsync_daemon, ways=4),
    "rsync-ssh": rsync_ssh,
    "gridftp": gridftp,
    "rclone": rclone,
}
