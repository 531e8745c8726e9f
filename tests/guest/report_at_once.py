"""A pytest plugin that prints each failure as it happens: a guest is slow, and may run out of time before the end."""

import os
import sys


def pytest_runtest_logreport(report):
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        text = f"\nFAILED {report.nodeid}\n{report.longreprtext}\n{report.capstdout}{report.capstderr}"
        print(text, file=sys.__stdout__, flush=True)
