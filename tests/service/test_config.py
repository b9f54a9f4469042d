import pytest
from genrestream import GenrestreamError
from genrestream.service.config import Overrides, load_config
from hypothesis import given, settings
from hypothesis import strategies as st

SOURCE = '[sources.a]\ninput = "mic"\n'


def load(folder, text, **overrides):
    (folder / "c.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(folder / "c.toml", Overrides(**overrides))


def test_a_source_outranks_the_command_line_which_outranks_the_defaults(tmp_path):
    text = (
        "[defaults]\nsilence_db = -50\nmodel = 'mine.npz'\n[sources]\nb = 'sets/b.wav'\n"
        "a = {input = 'mic', silence_db = -30, model = 'paper'}"
    )
    a, b = (load(tmp_path, text, defaults={"silence_db": -40}).sources[name] for name in "ab")
    assert (a.silence_db, a.model, b.silence_db) == (-30, "paper", -40)
    assert (b.model, b.input) == (str(tmp_path / "mine.npz"), str(tmp_path / "sets/b.wav"))


def test_a_file_from_notepad_is_the_same_file(tmp_path):
    assert load(tmp_path, "\ufeff" + SOURCE.replace("\n", "\r\n")) == load(tmp_path, SOURCE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[source.a]\ninput = 'mic'", "unknown key `source`: expected one of the tables sources"),
        (
            "[sources.a]\nurl = 'mic'",
            "`sources.a`: unknown key `url`: expected one of input, model",
        ),
        ("[sources.a]\nmodel = 'paper'", "`sources.a`: missing required key `input`"),
        (SOURCE + "silence_db = '-50'", "`sources.a.silence_db`: expected a number, got text"),
        (SOURCE + "silence_db = nan", "`sources.a.silence_db`: expected a number"),
        (SOURCE + "channels = [0]", "`sources.a.channels[0]`: expected a whole number >= 1"),
        (SOURCE + "bpm_range = [180, 90]", "`sources.a`: the BPM range"),
        (SOURCE + "[server]\nport = 70000", "`server.port`: expected a whole number <= 65535"),
        (SOURCE + "[defaults]\nstall_s = 0", "`defaults.stall_s`"),
        (SOURCE + "[mqtt]\nurl = 'tcp://me:hunter2@broker'", "`mqtt`: expected a URL such as"),
        (SOURCE + "[[webhook]]\nurl = 'ftp://me:hunter2@host'", "`webhook`: expected an http"),
        (SOURCE + "[[osc]]\naddress = '9000'\nsource = 'b'", "`osc.source`"),
        (SOURCE + "[text_file]\npath = 't'\ntemplate = '{x}'", "may hold only {label}"),
        ("[[sources]]\ninput = 'mic'", "`sources`: expected a table"),
        ("sources.a = 'gopher://me:hunter2@host'", "`sources.a`: expected mic"),
        ("sources.a = 'me:hunter2@host/live'", "`sources.a`: expected mic"),
        ("sources.a = 'http:/me:hunter2@host'", "`sources.a`: expected mic"),
        ("sources.a = 'http://me:hunter2/x@host'", "valid host and port"),
        ("sources.a = {input = 'http://host', charset = 'zip'}", "charset 'zip' is unknown"),
        ("[sources.'http://me:hunter2@host']", "name is not valid"),
        ("sources.a = http://me:hunter2@host", "not valid TOML: Invalid value (at line 1"),
        (SOURCE.encode("utf-16"), "not UTF-8"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a." * 4_000 + "a = 1", "line 1: a key has over 8 parts"),
        (f"\n'{'a.b/c ' * 2_000}' = 1", "line 2: a key or a value has over 10,000 characters"),
        ("".join(f"[a{n}.b.c.d]\n" for n in range(30_000)), "over 100,000 tables"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_key_and_no_secret(tmp_path, text, words):
    with pytest.raises(GenrestreamError) as refusal:
        load(tmp_path, text)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_sources_on_the_command_line_get_lasting_names():
    inputs = ("deck=mic:USB", "a/set #1.wav", "b/set #1.wav", "http://me:pw@host/key?token=a=b")
    sources = load_config(None, Overrides(inputs)).sources
    assert list(sources)[:3] == ["deck", "set _1", "set _1-2"]
    assert sources["deck"].input == "mic:USB"
    assert list(sources)[3:] == list(load_config(None, Overrides(inputs[3:])).sources)
    assert list(sources)[3][:-6] == "host-"


@given(
    st.lists(st.sampled_from(["a", "1", "-", '"a.#\\""', "'\"#.'", '""']), min_size=1, max_size=12),
    st.sampled_from([".", " . ", "\t."]),
    st.sampled_from(["{} = 1", "[{}]", "[[ {} ]]", "b = {{c = 1.5, {} = 1}}"]),
    st.sampled_from(["", "# it's a.a.a.a.a.a.a.a.a.a", 'z = """\n\\"""\'.""""', "z = '''\"\n''''"]),
)
@settings(max_examples=300)
def test_a_key_is_refused_for_its_depth_only_past_the_limit(
    tmp_path_factory, parts, dot, form, top
):
    text = f"{top}\n{form.format(dot.join(parts))}"
    with pytest.raises(GenrestreamError) as refusal:
        load(tmp_path_factory.getbasetemp(), text)
    line = text.count("\n") + 1
    words = f"line {line}: a key has over 8 parts" if len(parts) > 8 else "unknown key"
    assert words in str(refusal.value)


def test_dots_in_values_are_no_parts_of_a_key(tmp_path):
    url = "http://127.0.0.1/" + "a." * 1_000
    assert load(tmp_path, f"sources.a.input = '{url}'").sources["a"].input == url
