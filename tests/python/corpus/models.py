"""The small models and inputs that the real graphs are captured from."""

import torch
import torch.nn.functional as F
from torch import nn


class Fn(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.fn = fn

    def forward(self, *args):
        return self.fn(*args)


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8))
        self.conv = nn.Conv2d(8, 8, 3, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(8)
        self.relu = nn.ReLU(inplace=True)
        self.pool = nn.MaxPool2d(2)
        self.fc = nn.Linear(8, 4)

    def forward(self, x):
        x = self.pool(self.relu(self.stem(x)))
        y = self.bn(self.conv(x))
        y += x
        return self.fc(torch.flatten(F.adaptive_avg_pool2d(self.relu(y), 1), 1))


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(4))

    def forward(self, x):
        return x * self.gain if x.sum() > 0 else x


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 4)
        self.head = nn.Linear(4, 10, bias=False)
        self.head.weight = self.embed.weight
        self.blocks = nn.ModuleDict({"a-b": nn.Linear(4, 4), "0": nn.Tanh()})
        self.register_buffer("table", torch.randn(4, 4))
        self.register_buffer("column", self.table[:, 1], persistent=False)
        self.plain = torch.randn(4).to(torch.bfloat16)

    def forward(self, ids):
        x = self.embed(ids) + self.column + self.plain + torch.tensor([1.0, 2, 3, 4])
        x = self.blocks["a-b"](self.blocks["0"](self.blocks["a-b"](x)))
        return self.head(x @ self.table)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.bn = nn.BatchNorm1d(4)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("cache", torch.zeros(4), persistent=False)

    def forward(self, x):
        self.steps.add_(1)
        self.cache.copy_(x.mean(0))
        x.mul_(2)
        return self.bn(x) + self.steps + torch.tensor([1.0, 2, 3, 4])


class FirstOutput(nn.Module):
    """Calls a transformers model with positional inputs and keeps one output."""

    def __init__(self, model, *names, **fixed):
        super().__init__()
        self.model, self.names, self.fixed = model.eval(), names, fixed

    def forward(self, *args):
        return self.model(**dict(zip(self.names, args, strict=False)), **self.fixed)[0]


def image(size=16):
    return (torch.randn(2, 3, size, size),)


def tokens():
    return torch.randint(3, 60, (2, 7))


def encoder_layer():
    return nn.TransformerEncoderLayer(16, 2, 32, dropout=0.1, batch_first=True)


def resnet():
    from torchvision.models.resnet import Bottleneck, ResNet

    return ResNet(Bottleneck, [1, 1, 1, 1], num_classes=4, width_per_group=4).eval()


def vit():
    from timm.models.vision_transformer import VisionTransformer

    return VisionTransformer(16, 4, num_classes=4, embed_dim=16, depth=2, num_heads=2).eval()


SMALL = {
    "vocab_size": 64,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
}


def gpt2():
    import transformers as tf

    config = tf.GPT2Config(
        vocab_size=64,
        n_embd=16,
        n_layer=2,
        n_head=2,
        n_positions=64,
        bos_token_id=1,
        eos_token_id=2,
    )
    return FirstOutput(tf.GPT2LMHeadModel(config), "input_ids", use_cache=False)


def llama():
    import transformers as tf

    config = tf.LlamaConfig(num_key_value_heads=1, **SMALL)
    return FirstOutput(tf.LlamaForCausalLM(config), "input_ids", use_cache=False)
