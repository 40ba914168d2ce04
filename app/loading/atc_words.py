"""Lets the options of an `atc` command line be pasted as they are. atc.py says what they mean."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from compiler_core.support.errors import PasslensError

ATC = "--atc"  # the option that carries each of them, as NAME=VALUE
SOURCES = ("model", "om")
FILES = ("keep_dtype", "modify_mixlist", "fusion_switch_file")  # passlens reads the same

# Those whose meaning passlens has.
_TRANSLATED = """soc_version precision_mode precision_mode_v2 out_nodes input_shape input_shape_range
    dynamic_batch_size dynamic_image_size dynamic_dims disable_reuse_memory enable_single_stream
    insert_op_conf"""
_OTHERS = """ac_parallel_enable aicore_num allow_hf32 atomic_clean_policy auto_tune_mode
    buffer_optimize build_config cal_conf check_report cluster_config compress_weight_conf
    compression_optimize_conf core_type customize_dtypes debug_dir deterministic deterministic_level
    device_id display_model_info dump_mode enable_attr_compression enable_compress_weight
    enable_scope_fusion_passes enable_small_channel export_compile_stat external_weight framework
    h2d_overlapped_with_compute hccl_sub_comm_config host_env_cpu host_env_os input_format
    input_fp16_nodes input_hint_shape is_input_adjust_hw_layout is_output_adjust_hw_layout is_weight_clip
    jit_compile log mdl_bank_path mode multi_stream_parallel_mode oo_constant_folding
    oo_dead_code_elimination oo_level op_bank_path op_compiler_cache_dir op_compiler_cache_mode
    op_debug_config op_debug_level op_name_map op_precision_mode op_select_implmode optimization_switch
    optypelist_for_implmode output output_type quant_dumpable raw_ge_options
    raw_ge_options_ignore_unsupported save_original_model shape_generalized_build_mode singleop sparsity
    static_model_ops_lower_limit status_check target tiling_schedule_optimize topo_sorting_mode
    virtual_type weight"""
OPTIONS = {*SOURCES, *FILES, *_TRANSLATED.split(), *_OTHERS.split()}


def translated(words: Sequence[str], own: Collection[str]) -> Iterator[str]:
    """For our command line. `own` are the command's flags, which win."""
    for each in _read(words, own):
        if isinstance(each, str):
            yield each
        else:
            yield each[1] if each[0] in SOURCES else f"{ATC}={each[0]}={each[1]}"


def pasted_options(text: str) -> dict[str, str]:
    """Those of a command line as a README or a script has it, but for the model."""
    try:
        words = shlex.split(re.sub(r"\\[ \t\r]*\n|^\s*\$ ", " ", text), comments=True)
    except ValueError as error:
        raise PasslensError(f"cannot read the command line: {str(error).lower()}") from None
    options = {}
    for each in _read(words[1:] if words and words[0].endswith(("atc", "atc.bin")) else words, ()):
        if isinstance(each, str):
            raise PasslensError(f"{each!r} is not an option of atc")
        options[each[0]] = each[1]
    return {name: value for name, value in options.items() if name not in SOURCES}


def _read(words: Sequence[str], own: Collection[str]) -> Iterator[str | tuple[str, str]]:
    """atc's options with their values, and the other words. It takes `--name=value` and `--name value`."""
    waiting = list(reversed(words))
    while waiting:
        word = waiting.pop()
        flag, has_value, value = word.partition("=")
        name = _name_of(flag)
        if word == "--":
            yield from (word, *reversed(waiting))
            return
        if (ours := f"--{name.replace('_', '-')}") in own:
            yield ours + has_value + value
        elif name in OPTIONS:
            if not has_value and waiting and not waiting[-1].startswith("--"):
                value = waiting.pop()
            yield name, value
        elif word != "atc" or os.path.exists(word):  # a whole command line may follow the command
            yield word


def _name_of(flag: str) -> str:
    """Empty if it is no flag. atc also takes the start of a name, as in --out_node, and READMEs do that."""
    name = flag.lstrip("-").replace("-", "_")
    if flag.startswith("-") and "_" in flag and name not in OPTIONS:
        longer = [each for each in OPTIONS if each.startswith(name)]
        name = longer[0] if len(longer) == 1 else name
    return name if flag.startswith("--") or (flag.startswith("-") and "_" in flag) else ""
