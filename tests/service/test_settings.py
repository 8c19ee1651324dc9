import pytest

from service.settings import SettingsError, load_settings, parse_redis_url

KEY = "0123456789abcdef"


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("UME_API_KEYS", f"{KEY}a, {KEY}b\n")
    monkeypatch.setenv("UME_MAX_PIXELS", "1000")
    monkeypatch.setenv("UME_PORT", "")
    settings = load_settings(host="0.0.0.0")
    assert [key.get_secret_value() for key in settings.api_keys] == [f"{KEY}a", f"{KEY}b"]
    assert (settings.limits.max_pixels, settings.port) == (1000, 8000)
    assert KEY not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value", "expected_name"),
    [
        ("UME_API_KEYS", "hunter2", "UME_API_KEYS"),
        ("UME_REDIS_URL", "http://:hunter2@localhost", "UME_REDIS_URL"),
        ("UME_REDIS_URL", "redis://:hunter2/x@localhost:6379", "UME_REDIS_URL"),
        ("UME_REDIS_URL", "redis+sentinel://:hunter2@localhost", "UME_REDIS_URL"),
        ("UME_REDIS_URL", "redis+cluster://:hunter2@localhost/1", "UME_REDIS_URL"),
        ("UME_REDIS_URL", "redis+cluster://:hunter2@a:1,,b:2", "UME_REDIS_URL"),
        ("UME_QUEUE", "0", "UME_QUEUE"),
        ("UME_HOST", "0.0.0.0", "UME_API_KEYS"),
        ("UME_CLASSIFY_KEYS", f"hunter2{KEY}", "UME_API_KEYS"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(monkeypatch, name, value, expected_name):
    monkeypatch.setenv(name, value)
    with pytest.raises(SettingsError, match=expected_name) as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)


def test_a_sentinel_url_names_its_hosts_service_and_database():
    assert parse_redis_url("rediss+sentinel://user:pass@a,[::1]:7/main/2?sentinel_password=x") == (
        "sentinel",
        "rediss://user:pass@/2?sentinel_password=x",
        (("a", 26379), ("::1", 7)),
        "main",
    )


def test_a_kubernetes_service_link_and_an_upper_case_log_level_are_accepted(monkeypatch):
    monkeypatch.setenv("UME_PORT", "tcp://10.0.0.1:80")
    monkeypatch.setenv("UME_LOG_LEVEL", "WARNING")
    settings = load_settings()
    assert (settings.port, settings.log_level) == (8000, "warning")
