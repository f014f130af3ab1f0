"""The conformance guest: every SDK has the same three transforms, and passes the same cases with them."""

from dataclasses import dataclass

import weir


@weir.transform(discards=True, splits=True)
def rows(event: weir.Event) -> None:
    """Does what the column `do` says"""
    match event.get("do"):
        case "nested":
            event.change("doc", lambda doc: {**doc, "seen": True})
        case "add":
            event["added"] = '\U0001f600"\n'
        case "copy":
            if "doc" in event:
                event["copy"] = event["doc"]
        case "remove":
            del event["note"]
        case "null":
            event.change("note", lambda _: None)
        case "count":
            event.change("n", lambda n: n + 1)
        case "time":
            event["micros"] = str(event.timestamp_micros)
        case "discard":
            event.discard()
        case "split":
            for item, piece in event.split(event["items"]):
                piece["item"] = item
                del piece["items"]
        case "fail":
            event["added"] = 1
            raise weir.Error("told to fail")
        case "crash":
            event["added"] = event["no such column"]
        case _:
            event.change(event.row, lambda value: value)


@dataclass
class Suffix:
    suffix: str


@weir.bind
def parts(settings: Suffix, plan: weir.Plan) -> weir.Apply:
    """Sets the topic, the partition and headers"""
    if not settings.suffix:
        raise weir.Error("suffix is empty")
    plan.read_parts("topic", "key", "headers")
    plan.write_parts("topic", "partition", "headers")

    def apply(event: weir.Event) -> None:
        event.topic += settings.suffix
        event.partition = 0
        event.add_header("operation", event.operation)
        event.add_header("key", weir.to_json(event.key))
        event.add_header("none")

    return apply


@weir.bind
def body(plan: weir.Plan) -> weir.Apply:
    """Sends the column `doc` in place of the envelope"""
    plan.read("doc")
    plan.write_parts("body")

    def apply(event: weir.Event) -> None:
        event.body = event.get("doc")

    return apply
