"""What a user sees when the reader cannot take the trainer's output as it is."""

from tests.sidecar.output.printing import offered_patterns

TABLE = """
print("epoch  train_loss  loss")
for epoch, loss in [(1, 0.5), (2, 0.25)]:
    print(epoch, 9.5, loss)
"""


def test_the_pattern_in_the_error_mends_the_study(laptop):
    laptop.write(TABLE, budget={"trials": 1})
    laptop.run(code=1)
    message = laptop.trials()[0]["message"]
    assert "The most similar line is `epoch  train_loss  loss`" in message
    (patterns,) = offered_patterns(message)
    laptop.write(TABLE, budget={"trials": 2}, metricsFrom={"patterns": patterns})
    laptop.run()
    assert laptop.trials()[1]["values"] == {"loss": 0.25}


def test_an_error_with_no_pattern_to_offer_still_says_what_to_do(laptop):
    laptop.write("print('lr=0.1')", budget={"trials": 1})
    laptop.run(code=1)
    assert laptop.trials()[0]["message"] == (
        "it never reported loss; it reported lr. The most similar line is `lr=0.1`. "
        "Print a line like loss=0.93, or use metricsFrom.patterns to read another form."
    )
