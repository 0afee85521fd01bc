"""Fine-tunes a small pretrained encoder to tell praise from complaint. Tunefork adds one line, `attach(trainer)`."""

import argparse
import itertools
import random

from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

from tunefork_trial.huggingface import attach

parser = argparse.ArgumentParser()
parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--lr", type=float, default=1e-4)
parser.add_argument("--weight-decay", type=float, default=0.01)
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--sentences", type=int, default=256)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(args.model)


def reviews(count, good, bad):
    things = ["film", "meal", "room", "service", "book", "concert", "journey", "lecture"]
    verbs = {"was": True, "seemed": True, "was really": True, "was not": False, "was hardly": False}
    rows = random.Random(0).choices(list(itertools.product(things, verbs, good + bad)), k=count)
    return [
        {**tokenizer(f"The {thing} {verb} {word}."), "label": int(verbs[verb] == (word in good))}
        for thing, verb, word in rows
    ]


set_seed(args.seed)
trainer = Trainer(
    model=AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=2),
    args=TrainingArguments(
        learning_rate=args.lr,
        weight_decay=args.weight_decay,
        num_train_epochs=args.epochs,
        per_device_train_batch_size=16,
        eval_strategy="epoch",
        save_strategy="no",  # Tunefork saves when it needs to.
        seed=args.seed,
    ),
    train_dataset=reviews(args.sentences, ["good", "great", "lovely", "superb"], ["bad", "awful", "dull", "poor"]),
    # It has trained on none of these words.
    eval_dataset=reviews(args.sentences // 4, ["excellent", "delightful"], ["terrible", "boring"]),
    processing_class=tokenizer,
    compute_metrics=lambda output: {"accuracy": (output.predictions.argmax(-1) == output.label_ids).mean()},
)
attach(trainer)
trainer.train()
