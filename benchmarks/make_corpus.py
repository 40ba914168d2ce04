"""Export the real models that the project is measured on, each with an input file.

    python -m venv .venv-export
    .venv-export/bin/pip install torch==2.13.0 transformers onnx onnxscript
    .venv-export/bin/python benchmarks/make_corpus.py corpus [NAME ...]

Writes corpus/NAME.onnx and corpus/NAME.npz: about 1.5 GB and two minutes for all six.
The extra `t5`, T5-small's encoder, which repair.py needs, is written only if it is named.
The exporters' own optimisers are off, so the graphs are as raw as users meet them.
"""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers as tf
from huggingface_hub import hf_hub_download


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names, fixed):
        super().__init__()
        self.model, self.names, self.fixed = model, names, fixed

    def forward(self, *args):
        return self.model(**dict(zip(self.names, args, strict=True)), **self.fixed)[0]


def export(path, model, inputs, dynamo=False, open_axes=None, **fixed):
    how = {"optimize": False, "external_data": False, "verbose": False}
    if not dynamo:
        how = {"do_constant_folding": False, "opset_version": 17}
    if open_axes:
        how |= {"do_constant_folding": True, "dynamic_axes": dict.fromkeys(inputs, open_axes)}
    wrapped = FirstOutput(model, list(inputs), fixed).eval()
    args = tuple(torch.from_numpy(value) for value in inputs.values())
    torch.onnx.export(wrapped, args, path, input_names=list(inputs), dynamo=dynamo, **how)
    np.savez(path.with_suffix(".npz"), **inputs)


def download(path, repo, file, inputs):
    shutil.copyfile(hf_hub_download(repo, file), path)
    np.savez(path.with_suffix(".npz"), **inputs)


def image():
    return {"pixel_values": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def tokens(segments=False):
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 128))
    inputs = {"input_ids": ids, "attention_mask": (np.arange(128) < 100).astype(np.int64)[None]}
    return inputs | {"token_type_ids": np.zeros_like(ids)} if segments else inputs


def mobilenet():
    """Random weights, with BatchNorm settled so that activations do not vanish nor errors explode."""
    torch.manual_seed(0)
    model = tf.MobileNetV2ForImageClassification(tf.MobileNetV2Config()).train()
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1.0)
                layer.bias.uniform_(0.5, 1.5)
        for _ in range(3):
            model(torch.randn(4, 3, 224, 224))
    return model


def encoder(repo):
    return tf.AutoModel.from_pretrained(repo, attn_implementation="eager")


def decoder(repo):
    return tf.AutoModelForCausalLM.from_pretrained(repo, attn_implementation="eager", dtype=torch.float32)


def t5(path, repo="google-t5/t5-small"):
    """On a real sentence, where its layer norms overflow float16."""
    text = "translate English to German: The house is wonderful, and the compiler has broken my model again."
    encoded = tf.AutoTokenizer.from_pretrained(repo)([text], return_tensors="np")
    inputs = {name: encoded[name] for name in ("input_ids", "attention_mask")}
    model = tf.T5EncoderModel.from_pretrained(repo, attn_implementation="eager")
    export(path, model, inputs, open_axes={0: "batch", 1: "seq"})


EXTRAS = {"t5": t5}
MODELS = {
    "resnet50": lambda p: export(
        p, tf.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"), image()
    ),
    "mobilenetv2": lambda p: export(p, mobilenet(), image()),
    "minilm": lambda p: download(p, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", tokens(segments=True)),
    "bert": lambda p: export(p, encoder("google-bert/bert-base-uncased"), tokens()),
    "distilgpt2": lambda p: export(p, decoder("distilbert/distilgpt2"), tokens(), True, use_cache=False),
    "smollm2": lambda p: export(
        p, decoder("HuggingFaceTB/SmolLM2-135M-Instruct"), tokens(), True, use_cache=False
    ),
}


def main():
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        if not (folder / f"{name}.npz").exists():
            (MODELS | EXTRAS)[name](folder / f"{name}.onnx")
        print(folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
