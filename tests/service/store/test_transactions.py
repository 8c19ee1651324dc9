import pytest
from redis.exceptions import ResponseError

from service.collections import management
from service.store import change_feed


def dump_database(store):
    redis = store.redis  # DUMP's order of a hash's fields is unstable
    return {
        key: redis.hgetall(key) if redis.type(key) == b"hash" else redis.dump(key)
        for key in redis.scan_iter("ume:{cards}:*")
    }


def test_a_key_of_the_wrong_type_fails_the_write_before_any_change(store, add_example):
    store.redis.set("ume:{cards}:label-order", "not a sorted set")
    expected = dump_database(store)
    with pytest.raises(ResponseError, match="label-order is a string"):
        add_example("a")
    assert dump_database(store) == expected


def test_a_denied_command_fails_the_write_before_any_change(store, add_example):
    example = add_example("a")
    store.redis.execute_command("ACL SETUSER default -rpush")
    expected = dump_database(store)
    with pytest.raises(ResponseError, match="denies RPUSH"):
        management.delete_example(store, "cards", example.id)
    assert dump_database(store) == expected


def test_the_inventory_is_a_snapshot_despite_changes_between_pages(store, add_example, monkeypatch):
    examples = [add_example(label) for label in "aaabbb"]
    read_pages = change_feed.ChangeFeed._read_pages

    def read_pages_with_changes(feed, **options):
        for index, page in enumerate(read_pages(feed, **options)):
            if index == 0:
                management.update_class(store, "cards", examples[0].class_id, label="c", merge=False)
                management.update_class(store, "cards", examples[3].class_id, label="a", merge=False)
                management.delete_example(store, "cards", examples[0].id)
            yield page

    monkeypatch.setattr(change_feed, "_PAGE_ITEMS", 2)
    monkeypatch.setattr(change_feed.ChangeFeed, "_read_pages", read_pages_with_changes)
    rows = [(example_id, each.label) for example_id, _, each in store.read_inventory("cards")]
    assert rows == [(example.id, label) for example, label in zip(examples[1:], "ccaaa", strict=True)]
