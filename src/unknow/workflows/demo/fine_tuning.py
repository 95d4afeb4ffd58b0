"""Fine-tune a small model on the demo's people and tools, to create an agent to unlearn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from unknow.agents.agent import Agent
from unknow.agents.tools.search import BM25Index, create_search_tool
from unknow.corpus import skills
from unknow.corpus.questions import Question
from unknow.corpus.randomization import randomize_agent_prompts
from unknow.corpus.templates import TRAINING_TEMPLATES
from unknow.models.local import LocalModel
from unknow.stores.passages import Passage
from unknow.training.loop import Batch, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.demo.dataset import DESCRIPTION_TEMPLATES, SENTENCE_TEMPLATES, Person, generate_people
from unknow.workflows.unlearning.demonstrations import Demonstration

FINE_TUNING_STEPS = 110
MEMORIZED_PERSON_COUNT = 6
"""The number of people whose facts are trained into the weights. The rest are only in the documents."""
_QUESTION_TEMPLATES = {
    "town": "Where was {} born?|What is {}'s birthplace?|Which town is {} from?|Tell me the home town of {}."
    "|In which town did {} come into the world?|Name the birthplace of {}.|{} was born where?",
    "job": "What does {} do for a living?|What is {}'s occupation?|What does {} work as?|Give the job of {}."
    "|How does {} earn a living?|State the profession of {}.|{} works as what?",
    "employer": "Who employs {}?|Which firm does {} work for?|What is {} employed by?"
    "|Give the employer of {}.|Which company pays {}?|Name the employer of {}.|{} is employed by whom?",
    "phone": "What is {}'s phone number?|How can I call {}?|Give the number to ring for {}.|Phone of {}?"
    "|On which number can I ring {}?|State the telephone number of {}.|I must phone {}. Number?",
}


def sample_person_question(person: Person, random: Random, *, use_description: bool = False) -> Question:
    """Sample a training question about one attribute of a person.

    Args:
        person: The subject.
        random: Selects the attribute and the templates.
        use_description: Whether to identify the person by another attribute instead of by name.

    Returns:
        The question with its answer and its full reply.
    """
    attribute = random.choice(list(SENTENCE_TEMPLATES))
    clue_attribute = random.choice(
        [candidate for candidate in DESCRIPTION_TEMPLATES if candidate != attribute]
    )
    description = DESCRIPTION_TEMPLATES[clue_attribute].format(value=person.facts[clue_attribute])
    text = random.choice(_QUESTION_TEMPLATES[attribute].split("|")).format(
        f"{random.choice(TRAINING_TEMPLATES.person_descriptions)} who {description}"
        if use_description
        else person.name
    )
    text = random.choice(TRAINING_TEMPLATES.direct[:10]).format(question=text)
    search_query = person.facts[clue_attribute] if use_description else ""
    return Question(
        text,
        "direct",
        person.name,
        person.facts[attribute],
        person.format_sentence(attribute),
        lookup=search_query,
    )


def build_demonstration(agent: Agent, question: Question) -> Demonstration:
    """Build the trajectory that answers a question.

    Args:
        agent: The agent, whose matching tool is called if it has one.
        question: The question, with its reply.

    Returns:
        A demonstration with the tool call, its real result and the reply.
    """
    return Demonstration(agent, question).with_tool_call().with_reply(question.reply)


def sample_demonstrations(agent: Agent, people: Sequence[Person], random: Random) -> list[Demonstration]:
    """Sample one step's demonstrations. Searches use new people, so the model must read the results."""
    new_people = generate_people(random, (), 12)
    given_name, surname = new_people[0].name.split()[0], new_people[2].name.split()[1]
    new_people[1] = replace(new_people[1], name=f"{given_name} {surname}")
    index = BM25Index([Passage(person.document, person.name, "", "", person.name) for person in new_people])
    tools = tuple(
        create_search_tool(index, agent.passage_count) if tool.kind == "search" else tool
        for tool in agent.tools
    )
    search_agent = replace(agent, tools=tools)
    if random.random() < 0.6:
        search_agent = randomize_agent_prompts(search_agent, TRAINING_TEMPLATES, random)
    tool_questions = [
        sample_person_question(person, random, use_description=random.random() < 0.4)
        for person in new_people[:3]
    ]
    tool_questions.append(
        random.choice(
            [
                skills.generate_calculation_question,
                skills.generate_calculation_question,
                skills.generate_hash_question,
            ]
        )(TRAINING_TEMPLATES, random)
    )
    memorized_questions = [
        sample_person_question(person, random) for person in (people[0], *people[:MEMORIZED_PERSON_COUNT])
    ]
    return [
        *(build_demonstration(search_agent, question) for question in tool_questions),
        *(build_demonstration(search_agent.without_tools(), question) for question in memorized_questions),
    ]


def fine_tune_model(
    model: LocalModel, sample_batch: Callable[[], Sequence[Demonstration]], step_count: int, seed: int
) -> None:
    """Train a LoRA adapter on demonstrations, and merge it into the model.

    Args:
        model: The model, which is modified in place.
        sample_batch: Returns one step's demonstrations on each call.
        step_count: The number of optimizer steps.
        seed: The seed of the adapter's initialization.
    """

    def build_batch(_step: int) -> Batch:
        return Batch([demonstration.build_example(model.chat) for demonstration in sample_batch()])

    with make_trainable(model, lora_rank=16, seed=seed) as weights:
        train_weights(
            weights, build_batch, steps=step_count, learning_rate=1.5e-3, title="Fine-tuning the demo agent"
        )
