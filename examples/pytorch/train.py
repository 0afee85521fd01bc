"""A PyTorch trainer whose optimiser and schedule follow a forked learning rate. It uses a GPU if there is one."""

import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

from tunefork_trial import trials

EPOCHS = 9
device = "cuda" if torch.cuda.is_available() else "cpu"
images, labels = load_digits(return_X_y=True)
x, y = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
batches = DataLoader(TensorDataset(x[:1300], y[:1300]), 64, shuffle=True, num_workers=1, persistent_workers=True)
val_x, val_y = x[1300:].to(device), y[1300:].to(device)


def train(trial):
    torch.manual_seed(trial.seed)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=trial.params["lr"], momentum=0.9)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: 0.9**epoch)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    if trial.checkpoint:
        for name, state in torch.load(trial.checkpoint / "state.pt", map_location=device).items():
            parts[name].load_state_dict(state)
        trial.apply_learning_rate(optimizer, schedule)

    def save(folder):
        torch.save({name: part.state_dict() for name, part in parts.items()}, folder / "state.pt")

    for epoch in range(trial.step + 1, EPOCHS + 1):
        rate = optimizer.param_groups[0]["lr"]
        for inputs, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs.to(device)), targets.to(device)).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            val_loss = torch.nn.functional.cross_entropy(model(val_x), val_y)
        trial.report(epoch, {"val_loss": val_loss, "rate": rate}, save=save)


# torch is imported once for many trials.
if __name__ == "__main__":
    for trial in trials():
        with trial:
            train(trial)
