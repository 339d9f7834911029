"""Times `brood runs` and `brood usage`, from start to exit, with 100,000 stored runs."""

import json
import random
import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from rig import Json, milliseconds, rig, scripted

RUNS = 100_000
YEAR_MS = 365 * 86_400_000
SCHEMA = Path(__file__).parents[2] / "supervisor/src/store/schema.sql"
QUERIES = [
    "runs",
    "runs --role rare",
    "runs --status failed",
    "runs --status failed --role rare --since 30d",
    "runs --since 1h",
    "runs --since 300d",
    "runs --file src/77.rs",
    "runs --file src",
    "runs --search zebra",
    "runs --search 斑马",
    "runs --search finished",
    "logs last",
    "usage --since 7d",
    *(f"usage --by {key}" for key in ["day", "role", "model", "project"]),
]


def fill(database: sqlite3.Connection, template: Json, project: str) -> None:
    """Stores a year of runs as the first version of the database had them."""
    database.executescript(SCHEMA.read_text() + "PRAGMA user_version = 1;")
    chance, now = random.Random(1), int(time.time() * 1000)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
    for number in range(RUNS):
        name, at = f"run_{number}", now - YEAR_MS + YEAR_MS * number // RUNS
        model = f"test/m{number % 5}"
        run = template | {
            "runId": name,
            "project": project,
            "role": "rare" if number < 5 else f"role{number % 8}",
            "status": "failed" if number % 50 == 0 else "completed",
            "text": " ".join(chance.choices(words, k=30)) + " finished",
            "changedFiles": [f"src/{number % 1000}.rs"],
            "createdAt": at,
            "endedAt": at,
        }
        prompt = " ".join(chance.choices(words, k=30)) + (" zebra 斑马" if number == 3 else "")
        entry = {"id": 1, "at": at, "type": "user", "content": [{"text": prompt}]}
        usage = template["usage"]["own"] | {"cost": 0.01}
        event = {"at": at, "runId": name, "type": "usage", "model": model, "usage": usage}
        text = partial(json.dumps, separators=(",", ":"))
        database.execute("INSERT INTO runs VALUES (NULL, ?, 's', NULL, NULL, ?)", (name, text(run)))
        database.execute("INSERT INTO entries VALUES (?, 1, ?)", (name, text(entry)))
        database.execute("INSERT INTO events VALUES ('s', ?, ?)", (number, text(event)))
    database.commit()


with rig(scripted({"": [{"text": "Done."}]})) as made:
    result = made.run("go")
    made.stop()
    path = made.home / "brood/state/brood.db"
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        fill(connection, result, str(made.home))
    print(f"{milliseconds(partial(made.command, 'runs')):8.0f} ms  the upgrade, once", flush=True)
    for query in QUERIES:
        took = milliseconds(partial(made.command, *query.split()), rounds=5)
        print(f"{took:8.0f} ms  brood {query}", flush=True)
