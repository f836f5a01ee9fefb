"""A small project, a backlog for it, and what the scripted team does with each item."""

import json

from model import Call

BILL = '''"""Splitting a bill among friends. Amounts are in cents."""


def split(total: int, people: int) -> list[int]:
    """What each person pays."""
    return [round(total / people)] * people


def with_tip(total: int, percent: int) -> int:
    return total + total * percent // 100
'''

FAIR_BILL = '''"""Splitting a bill among friends. Amounts are in cents."""


def split(total: int, people: int) -> list[int]:
    """What each person pays. The first few get the odd cents."""
    if people < 1:
        raise ValueError(f"cannot split a bill among {people} people")
    share, odd_cents = divmod(total, people)
    return [share + (place < odd_cents) for place in range(people)]


def with_tip(total: int, percent: int) -> int:
    return total + total * percent // 100


def in_dollars(cents: int) -> str:
    return f"${cents // 100}.{cents % 100:02}"
'''

OLD_TESTS = """import unittest

from bill import split, with_tip


class Bill(unittest.TestCase):
    def test_even_split(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_tip(self):
        self.assertEqual(with_tip(999, 15), 1148)
"""

SHARE_TESTS = """import unittest

from bill import split


class Shares(unittest.TestCase):
    def test_add_up(self):
        self.assertEqual(sum(split(1000, 3)), 1000)

    def test_nobody(self):
        with self.assertRaises(ValueError):
            split(1000, 0)
"""

# It fails the first time that it meets the new tips.
FLAKY_TEST = """import os
import unittest

from bill import with_tip


class Clock(unittest.TestCase):
    def test_sometimes(self):
        mark = os.path.expanduser("~/.cache/has-failed")
        if with_tip(1, 1) == 2 and not os.path.exists(mark):
            open(mark, "w").close()
            self.fail("not this time")
"""

CHART = '''import struct
import zlib


def draw(shares: list[int]) -> bytes:
    """A PNG with a bar for each share."""
    rows = b""
    for share in shares:
        length = 220 * share // max(shares)
        rows += (b"\\0" + b"\\x2b\\x54\\xc4" * length + b"\\xff" * 3 * (240 - length)) * 18
        rows += (b"\\0" + b"\\xff" * 720) * 6
    parts = [(b"IHDR", struct.pack(">2I5B", 240, 24 * len(shares), 8, 2, 0, 0, 0)), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    chunks = [struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data)) for name, data in parts]
    return b"\\x89PNG\\r\\n\\x1a\\n" + b"".join(chunks)
'''

FILES = {
    "bill.py": BILL,
    "tests/__init__.py": "",
    "tests/test_bill.py": OLD_TESTS,
    "tests/test_clock.py": FLAKY_TEST,
    "README.md": "# splitbill\n",
}

SHARES = "Make the shares of a bill add up to the cent"
CHARTS = "Draw the shares as a bar chart"
TIPS = "Round tips up, not down"
CURRENCY = "Support a second currency"
QUESTION = "Which currency should it be, and where do the exchange rates come from?"
CAVEAT = "The odd cents always go to the first people in the list, so the same friends pay more each time."
ACCEPT = "VERDICT: accept\n"
DONE = "ACTION: done\nEND_ACTION\n"


def write(path: str, content: str) -> str:
    return f"ACTION: write\nPATH: {path}\nCONTENT: <<EOF\n{content.rstrip()}\nEOF\nEND_ACTION\n"


def run(command: str) -> str:
    return f"ACTION: run\nCMD: {command}\nEND_ACTION\n"


def plan(*requirements: str, stages: list[dict[str, object]] | None = None) -> str:
    listed = "".join(f"REQUIREMENT: R{number} {text}\n" for number, text in enumerate(requirements, 1))
    workflow = json.dumps({"stages": stages or [{"id": "build", "objective": "Build it."}]})
    return f"{listed}PROPOSE_WORKFLOW: work\nYAML:\n{workflow}\nEND_WORKFLOW\n"


def python(code: str) -> str:
    return f'python3 -c "{code}"'


def shares(call: Call) -> str:
    check = "python3 -m unittest tests.test_shares.Shares"
    match call.stage:
        case "cast":
            return plan("The shares always add up to the total", "Splitting among nobody is refused with a clear error")
        case "specify":
            return write("tests/test_shares.py", SHARE_TESTS) + f"CHECK: R1 {check}.test_add_up\nCHECK: R2 {check}.test_nobody\n"
        case "build":
            lock = "".join(f'[[package]]\nname = "package-{number}"\n\n' for number in range(40))
            message = "COMMIT: Hand out the odd cents one by one\n\n"
            return message + write("bill.py", FAIR_BILL) + write("uv.lock", lock) + DONE
    return f"{ACCEPT}{CAVEAT}"


def charts(call: Call) -> str:
    match call.stage:
        case "cast":
            return plan("A chart has a bar for each share")
        case "specify":
            save = "import chart; open('screenshots/shares.png', 'wb').write(chart.draw([5, 3, 4]))"
            return f"CHECK: R1 mkdir -p screenshots && {python(save)}\n"
        case "build":
            return write("chart.py", CHART) + DONE
    return ACCEPT


def tips(call: Call) -> str:
    match call.stage:
        case "cast":
            return plan("A tip is rounded up to the next cent")
        case "specify":
            return f"CHECK: R1 {python('from bill import with_tip; assert with_tip(999, 15) == 1149')}\n"
        case "dispute-r1":
            return "The old test pins the very rounding that is to change."
        case "build":
            rounded_up = BILL.replace("total + total * percent // 100", "total - (-total * percent // 100)")
            new_test = "ACTION: edit\nPATH: tests/test_bill.py\nOLD:\n1148\nNEW:\n1149\nEND_ACTION\n"
            return "DISPUTE: R1 The old test expects 1148.\n" + write("bill.py", rounded_up) + new_test + DONE
    return f"RELEASE: tests/test_bill.py It pinned rounding down.\n{ACCEPT}"


def currency(call: Call) -> str:
    match call.agent, call.stage:
        case "chief", "cast":
            return plan("A bill can be in another currency")
        case "qa", "specify":
            return "CHECK: R1 test -s rates.py\n"
        case "qa", _:
            return ACCEPT
        case "chief", _:
            return "Only the owner can say."
    if "Use euros" in call.prompt:
        return write("rates.py", "EURO = 1.1") + DONE
    return f"ACTION: blocked\nREASON: {QUESTION}\nEND_ACTION\n"


def one_file(call: Call, path: str, content: str = "Done.") -> str:
    """Any other item: it is done once the file is there."""
    match call.agent, call.stage:
        case "chief", _:
            return plan(f"{path} is there")
        case "qa", "specify":
            return f"CHECK: R1 test -s {path}\n"
        case "qa", _:
            return ACCEPT
    return write(path, content) + DONE


TEAMS = {SHARES: shares, CHARTS: charts, TIPS: tips, CURRENCY: currency}
