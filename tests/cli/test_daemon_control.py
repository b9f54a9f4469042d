import json
import os

from tests.support import assert_refused, free_port, genrestream


def test_reload_and_health_say_how_it_went(listen, station, tmp_path):
    (config := tmp_path / "c.toml").write_text("")
    daemon = listen("--config", config)

    def ask(*command):
        env = os.environ | {"GENRESTREAM_DATA": str(daemon.folder)}
        return genrestream(*command, "--port", daemon.port, env=env)

    assert ask("health").returncode == 0
    config.write_text("sources = [")
    assert_refused(ask("reload"), "not reloaded", "c.toml")
    config.write_text(f'sources.down = "{station.url}"')
    assert_refused(genrestream("reload", "--port", daemon.port), "GENRESTREAM_DATA")
    assert daemon.json("/now")["sources"] == {}
    assert ask("reload").stdout == "Reloaded. Sources: 1.\n"
    result = ask("health")
    assert (result.returncode, json.loads(result.stdout)["not_flowing"]) == (1, ["down"])
    assert ask("health", "--alive").returncode == 0
    for server, said in (("server.workers = 2", True), ("", False)):
        config.write_text(server)
        assert ("takes a restart" in ask("reload").stderr) == said


def test_without_a_daemon_they_fail_in_one_line(station):
    assert_refused(genrestream("health", "--host", station.url), "not genrestream")
    assert_refused(genrestream("reload", "--port", free_port()), "refused", "is `listen` running")
