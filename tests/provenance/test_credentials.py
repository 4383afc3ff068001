import pytest

from provenbench.bundles.redaction import Redactor
from provenbench.provenance.credentials import is_secret_variable

X = "REDACTED"


@pytest.fixture
def redactor(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    return Redactor(tmp_path)


@pytest.mark.parametrize(
    ("words", "published"),
    [
        (["tool", "--password", "a b", "x"], ["tool", "--password", X, "x"]),
        (["tool", "-db-pwd=a,b;c"], ["tool", f"-db-pwd={X}"]),
        (["env", "PGPASSWORD=a&b", "psql"], ["env", f"PGPASSWORD={X}", "psql"]),
        (["sh", "-c", "tool --token 'a b' -n 1"], ["sh", "-c", f"tool --token '{X}' -n 1"]),
        (["java", "-Ddb.password=abc"], ["java", f"-Ddb.password={X}"]),
        (["mysql", "-uroot", "-pabc"], ["mysql", "-uroot", f"-p{X}"]),
        (["redis-benchmark", "-a", "abc"], ["redis-benchmark", "-a", X]),
        (["curl", "-H", "X-Api-Key: k3y-of-mine"], ["curl", "-H", f"X-Api-Key: {X}"]),
        (["curl", "-d", '{"password": "abc"}'], ["curl", "-d", f'{{"password": "{X}"}}']),
        (["psql", "host=h password=abc user=u"], ["psql", f"host=h password={X} user=u"]),
        (["get", "amqp://u:p@ss/w@host/x"], ["get", f"amqp://u:{X}@host/x"]),
        (["get", f"ghp_{'A1' * 18}"], ["get", X]),
        (["cc", "-I/home/ann/include", "/home/ann"], ["cc", "-I~/include", "~"]),
    ],
)
def test_credentials_are_taken_out_of_a_command(redactor, words, published):
    assert redactor.words(words) == published
    assert redactor.words(published) == published


@pytest.mark.parametrize(
    "words",
    [
        ["sort", "--key=2,3", "-u", "a.txt"],
        ["llm", "--max-tokens", "512", "--token", "{token}", "--tokenizer", "gpt2-large"],
        ["x264", "--pass", "2", "--key-size", "256", "--password-file", "login.txt"],
        ["psql", "--no-password", "bench", "http://host:8080/a@b"],
        ["python", "-c", "token = next(it); sorted(x, key=str.lower); f(key=len)"],
        ["sh", "-c", 'tool --password "$DB_PASSWORD" --token=${TOKEN}'],
        ["docker", "run", "-u", "1000:1000", "-p", "80:80", "image"],
        ["ls", "/home/anna", "/home/ann.old", "0123456789abcdef0123456789abcdef01234567"],
        [r"ms per token: (\S+)", r"token=(\d+)", "secret: found"],
    ],
)
def test_ordinary_words_stay(redactor, words):
    assert redactor.words(words) == words


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        *((name, "abc", True) for name in ("DB_PWD", "PGPASSWORD", "SMTP_PASS", "hfToken")),
        *((name, "abc", True) for name in ("AWS_SECRET_ACCESS_KEY", "LICENSE_KEY", "APIKEY")),
        ("SERVICE", "q8Zr2LmX0vB7nT4kW9sD", True),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("MAX_TOKENS", "4096", False),
        ("PWD", "/gone/folder", False),
        ("TOKEN_FILE", "login.txt", False),
        ("BASE", "0123456789abcdef0123456789abcdef01234567", False),
        ("MODEL", "llama-3-8b-instruct", False),
    ],
)
def test_a_variable_is_secret_by_its_name_or_its_form(name, value, is_secret):
    assert is_secret_variable(name, value) == is_secret
