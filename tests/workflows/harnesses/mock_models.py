"""Synthetic email alerts, and mock models that label them."""

import csv
import re

LABELS_BY_KEYWORD = {
    "invoice": "Phishing",
    "password": "Phishing",
    "discount": "Spam",
    "lottery": "Spam",
    "meeting": "Valid",
}
LABELS = "Phishing,Spam,Valid"


def write_table(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def generate_alerts(count=200):
    return [
        (f"a{index}", f"{word} n{index}", LABELS_BY_KEYWORD[word])
        for index in range(count)
        for word in [list(LABELS_BY_KEYWORD)[index % 5]]
    ]


def get_prompt(body):
    return body["messages"][-1]["content"]


def get_input_text(body):
    return get_prompt(body).rpartition("Input: ")[2]


def respond_as_teacher(body):
    return {"content": LABELS_BY_KEYWORD[get_input_text(body).split()[0]]}


def respond_as_student(body):
    """Answer Valid, unless a note in the prompt has the same keyword as the input."""
    word = get_input_text(body).split()[0]
    if "Write one short" in get_prompt(body):
        return {"content": f"Applies only when it says {word}."}
    if "Which is right?" in get_prompt(body):
        return {"content": "A"}
    matching_notes = re.findall(
        rf'Input: {word} n\d+\n(?:Mistake: .*\n)?Label: (\w+)|Answer "(\w+)".* {word}\.', get_prompt(body)
    )
    return {"content": "".join(matching_notes[-1]) if matching_notes else "Valid"}


def record_requests(responder, requests):
    def respond(body):
        requests.append(body)
        return responder(body)

    return respond
