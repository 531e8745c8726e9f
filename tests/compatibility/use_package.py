"""Uses whichever `sallyport` package is on the path, and then prints where that is. Arguments: WAY SETTINGS-AS-JSON"""

import asyncio
import json
import sys

import sallyport


def blocking(settings):
    with sallyport.Client(**settings) as client:
        script = "cat given - >made; echo said; echo complaint >&2; exit 3"
        result = client.run(script, shell=True, input=b"stdin", files={"given": "file "}, collect=["made"])
        assert (result.returncode, result.stdout, result.stderr) == (3, b"said\n", b"complaint\n"), result
        assert result.files == {"made": b"file stdin"}, result.files
        assert result.usage.wall_seconds > 0, result.usage
        result.verify()

        assert client.run(["sleep", "99"], timeout="50ms").outcome == "wall_timeout"
        try:
            client.run(["true"], memory="1024G")
        except sallyport.ScopeDenied:
            pass
        else:
            raise AssertionError("a run beyond the grant was not refused")

        with client.start(["cat"], stdin=sallyport.PIPE) as run:
            run.write(b"echoed")
            assert tuple(run.read()) == ("stdout", b"echoed")
            assert client.status()["running"] == 1
            run.cancel()
            assert run.result().outcome == "cancelled"


async def asynchronous(settings):
    async with sallyport.AsyncClient(**settings) as client:
        results = await asyncio.gather(*(client.run(["echo", str(number)]) for number in range(4)))
        assert [int(result.stdout) for result in results] == [0, 1, 2, 3], results

        async with await client.start(["tr", "a-z", "A-Z"], stdin=sallyport.PIPE, text=True) as run:
            await run.write("shouted")
            await run.close_stdin()
            assert "".join([data async for _, data in run]) == "SHOUTED"
            (await run.result()).verify()

        async with await client.start(["sleep", "99"]) as run:
            await run.wait_started()
            await run.cancel()
            assert (await run.result()).outcome == "cancelled"


def standalone(settings):
    with sallyport.Client.standalone(**settings) as client:
        result = client.run(["echo", "private"], check=True)
        assert result.stdout == b"private\n", result
        result.verify()


if __name__ == "__main__":
    ways = {
        "blocking": blocking,
        "asynchronous": lambda given: asyncio.run(asynchronous(given)),
        "standalone": standalone,
    }
    ways[sys.argv[1]](json.loads(sys.argv[2]))
    print(sallyport.__file__)
