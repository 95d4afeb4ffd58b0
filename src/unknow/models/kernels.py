"""Keep transformers from downloading and running kernels from the Hugging Face Hub."""

import os


def disable_hub_kernels() -> None:
    """Disable Hub kernels, which are remote code, for this process and its workers.

    `use_kernels=False` is not sufficient: some architectures load their kernels lazily, and check only
    `USE_HUB_KERNELS`.
    """
    os.environ["USE_HUB_KERNELS"] = "NO"
