"""Lets the options of an `atc` command line be pasted as they are. app/loading/atc.py says what they mean."""

import os
from collections.abc import Collection, Iterator, Sequence

ATC = "--atc"  # the option that carries each of them, as NAME=VALUE
SOURCES = ("model", "om")

# Those whose meaning passlens has under another name.
_TRANSLATED = """soc_version precision_mode precision_mode_v2 out_nodes input_shape_range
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
OPTIONS = {*SOURCES, *_TRANSLATED.split(), *_OTHERS.split()}


def translated(words: Sequence[str], own: Collection[str]) -> Iterator[str]:
    """`own` are the command's flags, which win. atc takes `--name=value` and `--name value` alike."""
    waiting = list(reversed(words))
    while waiting:
        word = waiting.pop()
        flag, has_value, value = word.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        if word == "--":
            yield from (word, *reversed(waiting))
            return
        if flag.startswith("--") and (ours := f"--{name.replace('_', '-')}") in own:
            yield ours + has_value + value
        elif flag.startswith("--") and name in OPTIONS:
            if not has_value and waiting and not waiting[-1].startswith("--"):
                value = waiting.pop()
            yield value if name in SOURCES else f"{ATC}={name}={value}"
        elif word != "atc" or os.path.exists(word):  # a whole command line may follow the command
            yield word
