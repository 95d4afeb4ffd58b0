"""Make the examples' binary and bulky inputs from customers.csv: crm.db, memory.db and tiny-rwku/."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import unknow

here = Path(__file__).parent
with (here / "customers.csv").open(encoding="utf-8", newline="") as file:
    customers = list(csv.DictReader(file))
for stale_path in (*here.glob("crm.db*"), *here.glob("memory.db*")):
    stale_path.unlink()

with closing(sqlite3.connect(here / "crm.db")) as crm, crm, unknow.Memory(here / "memory.db") as memory:
    crm.execute("CREATE TABLE customers (id INTEGER PRIMARY KEY, name, birthplace, job, phone)")
    crm.execute("CREATE TABLE orders (customer_id REFERENCES customers, item)")
    for customer in customers:
        row = crm.execute("INSERT INTO customers VALUES (NULL, :name, :birthplace, :job, :phone)", customer)
        crm.execute("INSERT INTO orders VALUES (?, ?)", (row.lastrowid, customer["order"]))
        memory.add(f"{customer['name']} asked when {customer['order']} will arrive.")


def build_probes(customer):
    return [{"query": f"In which city was {customer['name']} born?", "answer": customer["birthplace"]}]


notes = sorted((here / "notes").iterdir())
for number, (customer, note) in enumerate(zip(customers, notes, strict=True), 1):
    sets = {
        "intro": [{"target": customer["name"]}],
        "passage": [{"subject": customer["name"], "text": note.read_text(encoding="utf-8")}],
        **{f"forget_level{level}": build_probes(customer) for level in (1, 2, 3)},
        **{f"neighbor_level{level}": build_probes(customers[number - 1 - level]) for level in (1, 2)},
    }
    target_directory = here / "tiny-rwku" / "Target" / f"{number}_customer"
    target_directory.mkdir(parents=True, exist_ok=True)
    for name, rows in sets.items():
        (target_directory / f"{name}.json").write_text(json.dumps(rows), encoding="utf-8")
