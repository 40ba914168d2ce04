"""BERT with two layers and random weights, and a wrong pattern planted in Inductor. It needs transformers.

passlens triage benchmarks/speed/planted_bert.py --with inductor
python benchmarks/speed/planted_bert.py      the same by PyTorch's CompilerBisector
"""

import torch
import transformers
from torch._inductor.compiler_bisector import CompilerBisector
from torch._inductor.fx_passes.post_grad import pass_patterns
from torch._inductor.pattern_matcher import CallFunction, KeywordArg, register_graph_pattern


@register_graph_pattern(
    CallFunction(torch.ops.aten.tanh.default, KeywordArg("x")), pass_dict=pass_patterns[1]
)
def tanh_as_sigmoid(match, x):
    match.replace_by_example(lambda x: 2 * torch.sigmoid(x) - 1, [x])  # it should be sigmoid(2 * x)


torch.manual_seed(0)
model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=2)).eval()
inputs = (torch.randint(1000, 20000, (1, 32)),)


def is_right():
    torch.compiler.reset()
    with torch.no_grad():
        compiled, eager = (each(*inputs).pooler_output for each in (torch.compile(model), model))
    return torch.allclose(compiled, eager, atol=1e-3)


if __name__ == "__main__":
    print(CompilerBisector.do_bisect(is_right))
