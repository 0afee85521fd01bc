"""Takes overrides of config.yaml, through Hydra."""

import hydra
from model import train


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    train(list(config.model.layers), batch_size=config.data.batch_size, scale=config.data.scale, **config.optimizer)


main()
