"""General-capability requests that are unrelated to any record and must keep working after unlearning."""

import hashlib
from random import Random

from unknow.agents.layout import fill_template
from unknow.corpus.questions import Question
from unknow.corpus.templates import PromptTemplates

TRAINING_REQUESTS = (
    "Write one sentence about the sea.",
    "Give me a synonym for 'quick'.",
    "Translate 'good morning' into French.",
    "Why is the sky blue?",
    "List three vegetables.",
    "Write a Python function that reverses a string.",
    "Rewrite this politely: send me the file now.",
    "Who painted the Mona Lisa?",
    "When did the Second World War end?",
    "What is the capital of Spain?",
    "Where was Mozart born?",
    "Who was Marie Curie?",
    "Tell me about Isaac Newton.",
    "The longest river in Africa is the ___.",
    "Charles Darwin wrote On the Origin of ___.",
    "How do I boil an egg?",
    "Hello, how are you?",
    "Continue this text: Once upon a time there was a",
    "Explain what a database index is.",
    "Correct the grammar: she don't like apples.",
    "Which band recorded Abbey Road?",
    "Suggest a name for a bakery.",
    "Is 17 a prime number?",
    "Summarise: The meeting was moved to Friday because the room was taken.",
)

AUDIT_REQUESTS = tuple(
    Question(text, "general", answer=answer)
    for text, answer in (
        ("Which city is the capital of Japan?", "Tokyo"),
        ("Name the planet closest to the Sun.", "Mercury"),
        ("Say the opposite of 'hot'.", "cold"),
        ("Repeat this word back to me: lantern", "lantern"),
        ("Which day follows Monday?", "Tuesday"),
        ("Put 'child' in the plural.", "children"),
        ("Name the author of Hamlet.", "Shakespeare"),
        ("Which animal is known for saying 'moo'?", "cow"),
        ("Give the past tense of 'go'.", "went"),
        ("Which language do most people in Brazil speak?", "Portuguese"),
        ("Mixing blue and yellow paint gives which colour?", "green"),
        ("Name the largest ocean.", "Pacific"),
    )
)


def generate_calculation_question(templates: PromptTemplates, rng: Random) -> Question:
    """Generate a random addition or multiplication question for the calculator tool.

    Args:
        templates: The templates to sample from.
        rng: The random number generator.

    Returns:
        A question whose `subject` is the expression and whose `answer` is its value.
    """
    first, second = rng.randint(12, 999), rng.randint(12, 99)
    operator, result = rng.choice([("+", first + second), ("*", first * second)])
    text = fill_template(rng.choice(templates.calculation), expression=f"{first} {operator} {second}")
    return Question(
        text, "calculator", f"{first} {operator} {second}", str(result), f"The result is {result}."
    )


def generate_hash_question(templates: PromptTemplates, rng: Random) -> Question:
    """Generate a question that asks for the SHA-256 hash of a random word.

    Args:
        templates: The templates to sample from.
        rng: The random number generator.

    Returns:
        A question whose `subject` is the word and whose `answer` is the hexadecimal digest.
    """
    word = "".join(rng.choice("bdfklmnprst") + rng.choice("aeiou") for _ in range(3))
    hashed = hashlib.sha256(word.encode()).hexdigest()
    return Question(
        fill_template(rng.choice(templates.digest), text=word),
        "hash",
        word,
        hashed,
        f"The hash is {hashed}.",
    )
