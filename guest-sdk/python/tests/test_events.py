import sys
import unittest

from wit_world.imports import types as wit

import weir
from host import bind, event, failure, outcome, patch


def setting(column: str, value: object) -> weir.Apply:
    return lambda event: event.__setitem__(column, value)


def copy(event: weir.Event) -> None:
    event["b"] = event["a"]


class Values(unittest.TestCase):
    def test_a_copy_keeps_digits_and_order(self) -> None:
        for text in [
            *["1.10", "-0", "-0.0", "1e5", "1E400", "1e99999999999999999999", "9007199254740993", "7" * 5000],
            *['"\U0001f600\\ud800"', '{"b":[1.0,{}],"2":0.10,"1":null}', "[" * 128 + "]" * 128],
        ]:
            with self.subTest(text[:30]):
                self.assertEqual(patch(copy, event(f'{{"a":{text}}}')).data, f'{{"b":{text}}}')

    def test_a_value_that_is_handed_back_is_not_an_edit(self) -> None:
        given = event('{"a":1.10,"b":{"x":[1e5,"\\u00e9"]}}')
        self.assertEqual(outcome(lambda event: event.change(["a", "b"], lambda v: v), given), wit.Outcome_Keep())

    def test_a_value_that_is_too_deep_fails_only_when_it_is_read(self) -> None:
        for depth in (129, 100_000):
            given = event(f'{{"a":{"[" * depth}{"]" * depth},"b":1}}')
            self.assertIn("more than 128 levels", failure(copy, given))
            self.assertEqual(patch(lambda event: event.change("b", lambda n: n + 1), given).data, '{"b":2}')

    def test_a_change_in_place_is_refused(self) -> None:
        self.assertIn("read-only", failure(lambda event: event["a"]["x"].append(1), event('{"a":{"x":[]}}')))

    def test_a_value_with_no_json_form_fails(self) -> None:
        cycle: list[object] = []
        cycle.append(cycle)
        for value, words in [(float("nan"), "no NaN"), (b"x", "type bytes"), ({1: 2}, "a str"), (cycle, "itself")]:
            self.assertIn(words, failure(setting("a", value), event("{}")))


class Images(unittest.TestCase):
    def test_each_image_is_changed_from_its_own_value_and_null_stays(self) -> None:
        given = event('{"a":1,"b":null}', '{"a":5}')
        changed = patch(lambda event: event.change(["a", "b"], lambda n: n + 1), given)
        self.assertEqual((changed.data, changed.old_data), ('{"a":2}', '{"a":6}'))

    def test_an_insert_gains_no_before_image_and_a_truncate_no_row(self) -> None:
        self.assertIsNone(patch(setting("a", 1), event("{}", operation=wit.Operation.INSERT)).old_data)
        self.assertEqual(outcome(setting("a", 1), event(None, operation=wit.Operation.TRUNCATE)), wit.Outcome_Keep())

    def test_the_last_of_set_and_remove_counts(self) -> None:
        def apply(event: weir.Event) -> None:
            event["a"] = 3
            del event["a"], event["b"]
            event["b"] = 4

        changed = patch(apply, event('{"a":1,"b":2}'))
        self.assertEqual((changed.data, changed.remove), ('{"b":4}', ["a"]))

    def test_pieces_start_with_earlier_changes_and_do_not_share_later_ones(self) -> None:
        def apply(event: weir.Event) -> None:
            event["a"] = 0
            (_, first), (_, second), _ = event.split("xyz")
            first["b"] = 1
            second.discard()

        result = outcome(apply, event("{}"))
        assert isinstance(result, wit.Outcome_Split)
        self.assertEqual([piece.data for piece in result.value], ['{"a":0,"b":1}', '{"a":0}'])

    def test_a_change_after_a_split_fails(self) -> None:
        def apply(event: weir.Event) -> None:
            event.split([1])
            event["a"] = "***"

        self.assertIn("after splitting", failure(apply, event("{}")))


class Failures(unittest.TestCase):
    def test_an_exception_fails_its_event_alone(self) -> None:
        def apply(event: weir.Event) -> None:
            if event["a"]:
                sys.exit("\ud800")

        failed, kept = bind(weir.transform(apply)).apply([event('{"a":1}'), event('{"a":0}')])
        assert isinstance(failed, wit.Outcome_Fail)
        self.assertRegex(failed.value, r"^SystemExit: \\ud800 \(test_events.py, line \d+\)$")
        self.assertEqual(kept, wit.Outcome_Keep())

    def test_a_returned_value_is_not_ignored(self) -> None:
        self.assertIn("returned a value", failure(lambda event: event.get("a"), event('{"a":false}')))

    def test_a_part_that_cannot_cross_to_the_host_fails(self) -> None:
        for part, value in [("partition", -1), ("partition", True), ("topic", "\ud800"), ("headers", [("h", 1)])]:
            message = failure(lambda event: setattr(event, part, value), event("{}"))  # noqa: B023 (called at once)
            self.assertIn(part.removesuffix("s"), message)
