"""The pretrained BERT-base, and a wrong pattern planted in Inductor. bisector.py times its triage."""

import torch
import transformers
from torch._inductor.fx_passes.post_grad import pass_patterns
from torch._inductor.pattern_matcher import CallFunction, KeywordArg, register_graph_pattern


@register_graph_pattern(
    CallFunction(torch.ops.aten.tanh.default, KeywordArg("x")), pass_dict=pass_patterns[1]
)
def tanh_as_sigmoid(match, x):
    match.replace_by_example(lambda x: 2 * torch.sigmoid(x) - 1, [x])  # it should be sigmoid(2 * x)


torch.manual_seed(0)
model = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased").eval()
inputs = (torch.randint(1000, 20000, (1, 32)),)
