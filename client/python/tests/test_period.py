import datetime
import os
import time
import unittest
from unittest import mock

from ralock._request import period, span

from .cluster import REPOSITORY


class Periods(unittest.TestCase):
    def test_the_numbers_that_go_is_tested_with(self):
        lines = (REPOSITORY / "internal/period/testdata/numbers.txt").read_text().splitlines()[1:]
        self.assertTrue(lines)
        for at, seconds, number in map(str.split, lines):
            with self.subTest(at=at, seconds=seconds):
                length = span("once_per", float(seconds))
                self.assertEqual(period(length, datetime.datetime.fromisoformat(at)), int(number))

    def test_the_present_and_naive_times_are_local(self):
        self.addCleanup(time.tzset)
        with mock.patch.dict(os.environ, TZ="EST5EDT,M3.2.0,M11.1.0"):
            time.tzset()
            for text in "2026-07-01T23:30:00-04:00", "2026-11-01T01:30:00-04:00", "2026-11-01T01:30:00-05:00":
                at = datetime.datetime.fromisoformat(text)
                for length in span("", 3600), span("", 86400):
                    with mock.patch("time.time", return_value=at.timestamp()):
                        self.assertEqual(period(length, None), period(length, at))
                    naive = datetime.datetime.fromtimestamp(at.timestamp())
                    self.assertEqual(period(length, naive), period(length, at))
