"""Sessions from Python: their life, commands, terminals and receipts."""

import asyncio
import inspect
import json
import re
import signal
import time

import pytest

import sallyport
from sallyport import Receipt, VerificationError
from support import CGROUP_VERSION, MIB, b64, give_folder, patience, programs, unb64, wait_until
from support.relay import Cut


def read_until(run, text):
    seen = ""
    while text not in seen:
        seen += run.read(patience()).data
    return seen


def action_of(message):
    if message.get("method") in ("session", "run"):
        payload = json.loads(unb64(message["params"]["payload"]))
        return payload.get("action") or ("spawn" if payload.get("detach") else "run")
    return None


def test_commands_share_files_and_defaults(client):
    with client.session(name="work", labels={"job": "7"}, env={"A": "1"}, cwd="/tmp", memory="64M", timeout=9) as s:
        s.run("echo kept > note", shell=True, check=True)
        result = s.run("cat note; echo $A$B $PWD", shell=True, env={"B": "2"}, text=True)
        assert result.stdout == "kept\n12 /tmp\n"
        assert (result.fields["limits"]["wall_ms"], s.info()["limits"]["memory_bytes"]) == (9000, 64 * MIB)
        signed = result.verify().predicate
        assert (signed["session"], signed["sequence"], signed["argv"][0]) == (s.id, 2, "sh")
        assert s.run(["sleep", "60"], timeout=0.05).outcome == "wall_timeout"
        assert (s.name, s.labels) == ("work", {"job": "7"})
    assert s.close().predicate["reason"] == "closed"
    with pytest.raises(sallyport.SessionEnded):
        s.run(["true"])


def test_a_session_takes_every_keyword_of_a_scope(client):
    of_a_task = {"args", "input", "stdin", "capture_output", "shell", "text", "encoding", "errors", "check", "files"}
    of_a_task |= {"collect", "terminal", "stdin_file"}
    run, session = (set(inspect.signature(method).parameters) for method in (client.run, client.session))
    assert (run - session, session - run) == (of_a_task, {"name", "ttl", "labels"})


def test_bad_arguments(daemon, client, session):
    with pytest.raises(ValueError, match=r"network.*session\(\)"):
        session.run(["true"], allow="example.invalid:443")
    with pytest.raises(ValueError, match="wait"):
        session.spawn(["true"], text=True)
    with pytest.raises(ValueError, match="ttl"):
        client.session(ttl="soon")
    with pytest.raises(TypeError, match="labels"):
        client.session(labels={"number": 1})
    with pytest.raises(ValueError, match="terminal"):
        session.run(["true"], terminal=80)
    with pytest.raises(sallyport.InvalidRequest, match="name"):
        client.session(name="")
    with pytest.raises(sallyport.SetupError, match="signing key"):
        client.session(workspace=daemon.key_file.parent)


def test_another_client_finds_it_again(daemon, connect):
    with connect(daemon) as first:
        opened = first.session(name="work", labels={"job": "7"})
        opened.files.write("note", "kept")
        other = first.session()
    second = connect(daemon)
    assert [(each.id, each.name) for each in second.sessions()] == [(opened.id, "work"), (other.id, None)]
    for word in ("work", opened.id, opened.id[:12]):
        found = second.get_session(word)
        assert (found.id, found.labels, found.files.read("note")) == (opened.id, {"job": "7"}, b"kept")
    with pytest.raises(sallyport.UnknownSession):
        second.get_session("play")


def test_pause_resume_and_extend(session):
    session.pause()
    assert session.info()["state"] == "paused"
    with pytest.raises(sallyport.SessionPaused):
        session.run(["true"])
    session.resume()
    session.extend("2h")
    assert session.info()["expires_at"] > time.time() + 7000
    session.run(["true"], check=True)
    session.extend("1ms")
    with pytest.raises(sallyport.SessionEnded):
        wait_until(lambda: not session.info())
    assert session.close().predicate["reason"] == "expired"


def test_a_disturbed_command_has_its_exception():
    assert type(sallyport.errors.refusal("", {"reason": "SESSION_DISTURBED"})) is sallyport.SessionDisturbed


def test_detached_commands(daemon, connect, session):
    script = "trap 'echo bye >&2; exit 3' USR1; echo up; read line; echo $line; read never"
    command = session.spawn(script, shell=True, stdin=sallyport.PIPE)
    elsewhere = connect(daemon, receipt_key=daemon.state_dir / "receipt.pub").get_session(session.id)
    with elsewhere.attach(command[:10], text=True) as run:
        assert (run.id, run.read()) == (command, ("stdout", "up\n"))
        run.write("typed\n")
        assert run.read() == ("stdout", "typed\n")
    with pytest.raises(TimeoutError):
        session.wait(command, 0.01)
    assert [(each["run"], each["state"]) for each in session.commands()] == [(command, "running")]

    session.signal(command, signal.SIGUSR1)
    result = elsewhere.wait(command, text=True)
    assert (result.id, result.returncode, result.stdout, result.stderr) == (command, 3, "up\ntyped\n", "bye\n")
    assert (result.dropped_bytes, result.verify().predicate["detached"]) == (0, True)
    result.stdout_bytes = b"up\nforged\n"
    with pytest.raises(VerificationError, match="stdout"):
        result.verify()
    with pytest.raises(sallyport.RunFailed, match="sh exited with 3"):
        session.wait(command, check=True)
    with pytest.raises(sallyport.UnknownRun):
        session.attach("f" * 32)
    assert int(session.wait(session.spawn(["wc", "-c"], input=bytes(2 * MIB))).stdout) == 2 * MIB


def test_output_that_nobody_read_is_counted(session):
    command = session.spawn(["head", "-c", "1M", "/dev/zero"])
    wait_until(lambda: session.commands()[0]["state"] == "finished")
    result = session.wait(command)
    assert 0 < result.dropped_bytes == MIB - len(result.stdout)
    result.verify()


def test_unread_output_with_no_limit_is_bounded(session):
    result = session.start(["head", "-c", "40M", "/dev/zero"], terminal=True).result()
    assert (len(result.stdout) <= 32 * MIB, len(result.stdout) + result.dropped_bytes) == (True, 40 * MIB)
    result.verify()


@pytest.mark.parametrize("place", ["client", "session"])
def test_a_terminal(place, request):
    where = request.getfixturevalue(place)
    assert where.run("test -t 0 && stty size", shell=True, terminal=True, text=True).stdout == "24 80\n"
    with where.start(["sh"], terminal=(30, 100), text=True) as run:
        run.write("stty size\n")
        read_until(run, "30 100")
        run.resize(40, 120)
        run.write("while [ \"$(stty size)\" = '30 100' ]; do :; done; stty size; echo $((6*7)) | cat - /dev/tty\n")
        assert "40 120" in read_until(run, "42")
        run.write("\x03")
        read_until(run, "$ ")  # until the prompt is back, the dying cat could still take a line
        run.write("exit 5\n")
        result = run.result(patience())
    assert result.returncode == 5
    result.verify()


def test_the_chain_of_receipts(daemon, client, folder):
    with client.session() as other, client.session() as session:
        for _ in range(101):  # more than a page
            session.run(["true"])
        assert not session.verify().sealed
    history = session.verify(daemon.state_dir / "receipt.pub")
    receipts = history.receipts
    assert (history.session, history.sealed) == (session.id, True)
    assert [receipt.predicate["sequence"] for receipt in session.receipts()] == list(range(103))
    assert (
        sallyport.verify_session(receipts[::-1] + receipts[:2], daemon.state_dir / "receipt.pub").receipts[0]
        is receipts[0]
    )

    statement = json.loads(unb64(receipts[1].envelope["payload"]))
    statement["predicate"]["argv"] = ["false"]
    altered = Receipt({**receipts[1].envelope, "payload": b64(json.dumps(statement).encode())})
    for given, why in [
        ([], "no receipts"),
        (receipts[1:], "receipt 0 is missing"),
        (receipts[:3] + receipts[6:], "receipts 3 to 5 are missing"),
        ([receipts[0], altered], "signature"),
        (receipts + other.receipts(), "more than one session"),
        ([*receipts, client.run(["true"]).receipt], "in no session"),
    ]:
        with pytest.raises(VerificationError, match=why):
            sallyport.verify_session(given, daemon.state_dir / "receipt.pub")

    for number, receipt in enumerate(receipts):
        receipt.save(folder / f"{number}.json")
    assert (
        "The close seals it"
        in daemon.cli("verify", "--key", daemon.state_dir / "receipt.pub", *folder.glob("*.json")).stdout
    )


def test_a_receipt_must_follow_from_the_one_before(session):
    key = sallyport.signing.Ed25519PrivateKey.generate()
    session.run(["true"])

    def signed_again(receipt, **changes):
        statement = json.loads(unb64(receipt.envelope["payload"]))
        statement["predicate"] |= changes
        payload = json.dumps(statement).encode() if changes else unb64(receipt.envelope["payload"])
        return Receipt(sallyport.signing.sign_envelope(key, receipt.envelope["payloadType"], payload))

    opening, command = session.receipts()
    sallyport.verify_session([signed_again(opening), signed_again(command)], key.public_key())
    with pytest.raises(VerificationError, match="1 does not follow"):
        sallyport.verify_session([signed_again(opening, name="other"), signed_again(command)], key.public_key())


def test_answers_that_were_changed_on_the_way(daemon, connect, make_relay):
    changes = []

    def rule(message):
        if changes and "result" in message:
            changes[0](message["result"])

    client = connect(daemon, socket=make_relay(daemon, rule).socket, receipt_key=daemon.state_dir / "receipt.pub")
    with client.session() as other, client.session() as session:
        changes[:] = [lambda answer: answer.pop("sequence", None)]
        with pytest.raises(VerificationError, match="sequence"):
            session.run(["true"])
        changes.clear()
    foreign = [receipt.envelope for receipt in other.receipts()]
    for change, call, why in [
        (lambda answer: answer["receipts"].pop(0), session.verify, "last receipts are missing"),
        (lambda answer: answer.update(receipts=foreign), session.verify, "another session"),
        (lambda answer: answer.update(receipt=foreign[0]), client.session, "another request"),
    ]:
        changes[:] = [change]
        with pytest.raises(VerificationError, match=why):
            call()


@pytest.mark.parametrize("lost", ["open", "spawn", "signal", "extend", "close"])
def test_an_answer_is_lost_with_the_connection(daemon, connect, make_relay, lost):
    waiting, cuts = [], []

    def rule(message):
        if action_of(message) == lost and not cuts:
            waiting.append(message["id"])
        elif "result" in message and message["id"] in waiting and not cuts:
            cuts.append(message)
            raise Cut

    relay = make_relay(daemon, rule)
    client = connect(daemon, socket=relay.socket, receipt_key=daemon.state_dir / "receipt.pub")
    with client.session(name="once") as session:
        command = session.spawn(["sleep", "60"])
        session.signal(command)
        session.extend("2h")
        assert session.wait(command).signal == signal.SIGTERM
        assert (len(client.sessions()), len(session.commands())) == (1, 1)
    assert (len(cuts), len(session.verify().receipts)) == (1, 3)


def test_a_session_outlives_a_connection_and_a_command_does_not(daemon, connect, make_relay):
    cuts = [Cut()]

    def rule(message):
        if cuts and message.get("method") == "output":
            raise cuts.pop()

    with connect(daemon, socket=make_relay(daemon, rule).socket).session() as session:
        with pytest.raises(sallyport.ResultLost):
            session.start("echo kept > note; echo up; sleep 60", shell=True).result()
        assert session.files.read("note") == b"kept\n"


def test_attaching_goes_on_after_a_cut_and_repeats_nothing(daemon, connect, make_relay):
    cuts = [Cut()]

    def rule(message):
        if cuts and message.get("method") == "output" and b"two" in unb64(message["params"]["data"]):
            raise cuts.pop()

    with connect(daemon, socket=make_relay(daemon, rule).socket).session() as session:
        command = session.spawn("echo one; until [ -e go ]; do sleep 0.01; done; echo two", shell=True)
        with session.attach(command) as run:
            assert run.read().data == b"one\n"
            session.files.write("go", "")
            result = run.result()
    assert (cuts, result.stdout) == ([], b"two\n")
    result.verify()


def test_asyncio(daemon, converse):
    async def scenario(client):
        async with await client.session(name="work") as s:
            await asyncio.gather(*(s.files.write(f"{n}.txt", str(n)) for n in range(8)))
            results = await asyncio.gather(*(s.run(["cat", f"{n}.txt"]) for n in range(8)))
            async with await s.start(["cat"], stdin=sallyport.PIPE) as run:
                await run.write(b"hello")
                assert await run.read() == ("stdout", b"hello")
            assert (await s.wait(await s.spawn(["echo", "late"]))).stdout == b"late\n"
            assert [each.id for each in await client.sessions()] == [(await client.get_session("work")).id]
        return [int(result.stdout) for result in results], await s.verify()

    numbers, history = converse(daemon, scenario)
    assert (numbers, history.sealed, len(history.receipts)) == (list(range(8)), True, 20)


def test_giving_up_on_an_opening_leaves_no_session(daemon, make_relay, converse):
    relay = make_relay(daemon, lambda _: None)

    async def scenario(client):
        opening = asyncio.ensure_future(client.session())
        while "open" not in map(action_of, list(relay.calls)):
            await asyncio.sleep(0)
        if not opening.cancel():
            await opening.result().close()
        await asyncio.wait([opening])
        await (await client.session()).close()
        return await client.sessions()

    assert converse(daemon, scenario, socket=relay.socket) == []


def test_standalone(folder, ordinary_uid):
    give_folder(folder, ordinary_uid)
    options = {"program": programs().daemon, "no_cgroup": not CGROUP_VERSION}
    with sallyport.Client.standalone(**options, write=folder, session_life_ms="2h") as client:
        session = client.session(workspace=folder, ttl="90m")
        session.files.write("made", "inside")
        session.spawn(["sleep", "600"])
        assert not session.verify().sealed
        with pytest.raises(sallyport.ScopeDenied, match=re.escape("give standalone() a larger session_life_ms=")):
            session.extend("3h")
        with pytest.raises(sallyport.ScopeDenied, match=re.escape('give standalone() syscalls=["debug"]')):
            client.session(syscalls="debug")
    assert (folder / "made").read_text() == "inside"
