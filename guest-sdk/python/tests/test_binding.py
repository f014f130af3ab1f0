import json
import unittest
from dataclasses import dataclass
from typing import Annotated, Literal

from wit_world.imports import types as wit

import weir
from host import bind, catalog, event


@dataclass
class Settings:
    columns: list[weir.ColumnName]
    keep: Annotated[int, "How many"] = 1
    side: Literal["left", "right"] | None = None


@weir.bind
def hide(settings: Settings, plan: weir.Plan) -> weir.Apply:
    """Hides columns"""
    plan.change(settings.columns, kind="text", hides=True)
    return lambda event: event.change("b", str)


class Names(unittest.TestCase):
    def test_a_name_is_a_glob_with_an_optional_table(self) -> None:
        for name, expected in [
            ("a", ["a"]),
            ("a*a", ["aba"]),
            ("*b*", ["aba", "b*"]),
            ("shop.*:a", ["a"]),
            ("other:a", []),
            (r"b\*", ["b*"]),
            (r"x\:y\/z", ["x:y/z"]),
        ]:
            plan = bind(hide, json.dumps({"columns": [name]}), ("a", "aba", "b*", "x:y/z")).plan
            self.assertEqual((plan.reads, plan.unmatched), (expected, [] if expected else [name]))

    def test_a_malformed_name_or_a_path_is_refused(self) -> None:
        for name in ["", ":a", "t:", "a:b:c", "a/b", "a" * 1025]:
            with self.assertRaisesRegex(weir.Error, "column"):
                bind(hide, json.dumps({"columns": [name]}))


class Plans(unittest.TestCase):
    def test_a_change_declares_its_effect(self) -> None:
        expected = [wit.Write(wit.Column(name, "text", False), False, True, []) for name in "ab"]
        self.assertEqual(bind(hide, '{"columns":"b, a"}').plan.writes, expected)

    def test_changing_a_column_that_is_not_read_fails(self) -> None:
        [result] = bind(hide, '{"columns":["a"]}').apply([event('{"a":1}')])
        self.assertEqual(result, wit.Outcome_Fail("the plan does not read column b; name it in `plan.change`"))

    def test_only_a_plan_that_skips_apply_needs_no_function(self) -> None:
        def route(plan: weir.Plan) -> None:
            plan.rename("a", "c")
            plan.set_key(["b", "a"])
            plan.keep_only("*")
            plan.skip_apply()

        plan = bind(weir.bind(route)).plan
        self.assertEqual((plan.renames, plan.key, plan.keeps), ([("a", "c")], ["b", "a"], ["a", "b"]))
        self.assertFalse(plan.per_event)
        with self.assertRaisesRegex(weir.Error, "must return the function"):
            bind(weir.bind(lambda plan: plan.read_all()))

    def test_a_promise_is_not_lost_to_write_any(self) -> None:
        plan = weir.Plan(weir.Table("t", ()))
        plan.write("a", hides=True)
        self.assertRaisesRegex(weir.Error, "cannot promise", plan.write_any)


class Descriptions(unittest.TestCase):
    def test_the_schema_follows_the_dataclass(self) -> None:
        [described] = json.loads(catalog(hide).description)["transforms"]
        self.assertEqual((described["name"], described["description"]), ("hide", "Hides columns"))
        self.assertEqual(described["settings"]["required"], ["columns"])
        expected = {
            "columns": {"type": "array", "items": {"type": "string", "format": "column-name"}},
            "keep": {"type": "integer", "description": "How many", "default": 1},
            "side": {"type": ["string", "null"], "enum": ["left", "right", None], "default": None},
        }
        self.assertEqual(described["settings"]["properties"], expected)

    def test_a_wrong_setting_is_named_and_not_quoted(self) -> None:
        for config, message in [
            ("{}", "the setting `columns` is required"),
            ("[]", "the settings are not an object"),
            ('{"columns":[7]}', "the setting `columns[0]` must be of type string"),
            ('{"columns":[],"keep":true}', "the setting `keep` must be of type integer"),
            ('{"columns":[],"side":"secret"}', "the setting `side` must be one of left, right"),
            ('{"colums":[]}', "there is no setting `colums`; the settings are: columns, keep, side"),
        ]:
            with self.assertRaises(weir.Error) as caught:
                bind(hide, config)
            self.assertEqual(str(caught.exception), message)
