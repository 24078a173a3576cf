"""Substitutions that, in turn, make the hub checkpoint's key out of one of ours."""


def _within(scope: str, names: dict[str, str]) -> list[tuple[str, str]]:
    """Renames whole members of the modules whose path matches `scope`."""
    return [(rf"^({scope}\.){ours}(?=\.|$)", rf"\g<1>{theirs}") for ours, theirs in names.items()]


def _moved(names: dict[str, str]) -> list[tuple[str, str]]:
    """Replaces the start of a path."""
    return [(rf"^{ours}(?=\.|$)", theirs) for ours, theirs in names.items()]


_ENCODER = [
    *_within(
        r"encoder\.blocks\.\d+",
        {
            "attention_norm": "layer_norm1",
            "shortcut": "proj",
            "qkv": "attn.qkv",
            "out": "attn.proj",
            "feed_norm": "layer_norm2",
            "widen": "mlp.proj_in",
            "narrow": "mlp.proj_out",
        },
    ),
    *_moved(
        {
            "encoder.patches": "vision_encoder.backbone.patch_embed.projection",
            "encoder.background": "vision_encoder.backbone.pos_embed",
            "encoder.window_pattern": "vision_encoder.backbone.pos_embed_window",
            "encoder.blocks": "vision_encoder.backbone.blocks",
            "encoder.from_deepest": "vision_encoder.neck.convs.0",
            "encoder.from_coarse": "vision_encoder.neck.convs.1",
            "encoder.from_middle": "vision_encoder.neck.convs.2",
            "encoder.from_fine": "vision_encoder.neck.convs.3",
            "encoder.to_middle": "mask_decoder.conv_s1",
            "encoder.to_fine": "mask_decoder.conv_s0",
        }
    ),
]

_ATTENTIONS = _within(
    r".*\.(?:own|recall|gather|scatter|last_gather)",
    {"query": "q_proj", "key": "k_proj", "value": "v_proj", "out": "o_proj"},
)

_MEMORY = [
    *_within(
        r"memory_attention\.layers\.\d",
        {
            "own_norm": "layer_norm1",
            "own": "self_attn",
            "recall_norm": "layer_norm2",
            "recall": "cross_attn_image",
            "feed_norm": "layer_norm3",
            "feed.0": "linear1",
            "feed.1": "linear2",
        },
    ),
    *_within(r"memory_encoder\.shrink\.\d", {"norm": "layer_norm"}),
    *_within(
        r"memory_encoder\.mixers\.\d",
        {
            "spread": "depthwise_conv",
            "norm": "layer_norm",
            "widen": "pointwise_conv1",
            "narrow": "pointwise_conv2",
        },
    ),
    *_within(
        "memory_encoder",
        {
            "shrink": "mask_downsampler.layers",
            "from_mask": "mask_downsampler.final_conv",
            "from_frame": "feature_projection",
            "mixers": "memory_fuser.layers",
            "out": "projection",
        },
    ),
    *_moved(
        {
            "memory_encoder.absence": "occlusion_spatial_embedding_parameter",
            "memory_attention.norm": "memory_attention.layer_norm",
            "memory_attention.map_ages": "memory_temporal_positional_encoding",
            "memory_attention.pointer_ages": "temporal_positional_encoding_projection_layer",
        }
    ),
]

_PROMPTS = _moved(
    {
        "prompts.waves": "prompt_encoder.shared_embedding.positional_embedding",
        "prompts.kinds": "prompt_encoder.point_embed.weight",
        "prompts.no_point": "prompt_encoder.not_a_point_embed.weight",
        "prompts.no_mask": "prompt_encoder.no_mask_embed.weight",
        "prompts.no_memory": "no_memory_embedding",
        "prompts.quarter": "mask_downsample",
        "prompts.shrink.0.conv": "prompt_encoder.mask_embed.conv1",
        "prompts.shrink.0.norm": "prompt_encoder.mask_embed.layer_norm1",
        "prompts.shrink.1.conv": "prompt_encoder.mask_embed.conv2",
        "prompts.shrink.1.norm": "prompt_encoder.mask_embed.layer_norm2",
        "prompts.from_mask": "prompt_encoder.mask_embed.conv3",
    }
)

_DECODER = [
    *_within(
        r"(?:pointer|decoder\.(?:presence|quality|filters\.\d))",
        {"0": "proj_in", "1": "layers.0", "2": "proj_out"},
    ),
    *_within(
        r"decoder\.exchanges\.\d",
        {
            "own": "self_attn",
            "own_norm": "layer_norm1",
            "gather": "cross_attn_token_to_image",
            "gather_norm": "layer_norm2",
            "feed.0": "mlp.proj_in",
            "feed.1": "mlp.proj_out",
            "feed_norm": "layer_norm3",
            "scatter": "cross_attn_image_to_token",
            "scatter_norm": "layer_norm4",
        },
    ),
    *_within(
        "decoder",
        {
            "presence_token": "obj_score_token.weight",
            "quality_token": "iou_token.weight",
            "candidate_tokens": "mask_tokens.weight",
            "exchanges": "transformer.layers",
            "last_gather": "transformer.final_attn_token_to_image",
            "last_norm": "transformer.layer_norm_final_attn",
            "presence": "pred_obj_score_head",
            "quality": "iou_prediction_head",
            "filters": "output_hypernetworks_mlps",
            "to_middle": "upscale_conv1",
            "middle_norm": "upscale_layer_norm",
            "to_fine": "upscale_conv2",
        },
    ),
    *_moved({"decoder": "mask_decoder", "pointer": "object_pointer_proj", "no_pointer": "no_object_pointer"}),
]

KEY_RULES = (*_ENCODER, *_ATTENTIONS, *_MEMORY, *_PROMPTS, *_DECODER)
