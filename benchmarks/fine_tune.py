"""Fine-tune ViT-Ti to some classes of a photo folder, and save it as a user would."""

import argparse
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from measuring import VIT_TI
from torchvision.datasets import ImageFolder

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photos", type=Path)
parser.add_argument("--classes", nargs="+", required=True, help="each as FOLDER=NAME")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--steps", type=int, default=60)
options = parser.parse_args()
names = dict(entry.split("=") for entry in options.classes)


class Chosen(ImageFolder):
    def find_classes(self, directory):
        return list(names), {folder: index for index, folder in enumerate(names)}


torch.manual_seed(0)
model = timm.create_model(f"hf-hub:{VIT_TI}", pretrained=True, num_classes=len(names)).train()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
photos = Chosen(options.photos, transform)
draws = torch.utils.data.RandomSampler(photos, num_samples=16 * options.steps)
optimiser = torch.optim.AdamW(model.parameters(), lr=5e-5)
for pixels, classes in torch.utils.data.DataLoader(photos, 16, sampler=draws):
    loss = F.cross_entropy(model(pixels), classes)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(f"last loss {loss.item():.3f}")
config = {"label_names": list(names.values())}
timm.models._hub.save_for_hf(model, options.out, config, safe_serialization=True)
