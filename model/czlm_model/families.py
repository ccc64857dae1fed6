"""All that differs between model families. No other file asks for a family's name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

Size = Literal["tiny", "small", "base", "large"]
Modules = tuple[str, ...]
"""Modules of a stock model, by dotted name, that are called one after another."""


class Preset(NamedTuple):
    layers: int
    width: int
    feed_forward: int
    embedding_width: int
    learning_rate: float
    """As published for AdamW. The rates for a model that is already trained follow from it."""
    mask_rate: float = 0.15


@dataclass(frozen=True, kw_only=True)
class Family:
    title: str
    classes: str
    """How the names of its transformers classes begin."""
    presets: dict[Size, Preset]
    objective: Literal["mlm", "rtd", "causal"] = "mlm"
    betas: tuple[float, float] = (0.9, 0.999)
    packed: bool = True
    """It takes packed rows, fast attention and the compiler. Otherwise its documents are padded."""
    shares_layers: bool = False
    """One layer is used again and again."""
    layer_class: str = "Layer"
    bert_attention: bool = True
    """Its layers have BERT's self-attention, which training replaces with a fused one."""
    query_and_key: Modules = ("attention.self.query", "attention.self.key")
    """Inside a layer. One module alone gives the queries, the keys and the values."""
    pre_norm: bool = False
    special_first_layer: bool = False
    causal_share: float = 0.0
    """Of a new model's MLM budget."""
    feed_forward_matrices: int = 2
    local_window: int | None = None
    """Two layers in three attend only this far."""

    rotary: bool = False
    positions_after_padding: bool = False
    """Its first position is the padding token's id plus one."""
    token_types: bool = True
    projects_embeddings: Literal["never", "if narrower", "always"] = "never"
    projection: str = "embeddings_project"
    special_ids: tuple[str, ...] = ("pad",)
    """The special tokens whose ids its config holds."""

    lm_class: str = "ForMaskedLM"
    lm_head: Modules
    pair_head: Modules = ()
    pair_label: str = ""
    """The stock class's argument for the pair task's labels."""
    detection_head: Modules = ()
    detection_class: Literal["ForPreTraining", "ForTokenClassification"] = "ForPreTraining"

    @property
    def causal(self) -> bool:
        return self.objective == "causal"

    @property
    def narrow_generator(self) -> bool:
        """Whether a generator can be narrower than the embeddings that it shares. If not, it is shallower."""
        return self.projects_embeddings != "never"


BERT_SIZES: dict[Size, Preset] = {
    "tiny": Preset(2, 128, 512, 128, 1e-3, mask_rate=0.3),
    "small": Preset(6, 384, 1536, 384, 3e-4),
    "base": Preset(12, 768, 3072, 768, 1e-4),
    "large": Preset(24, 1024, 4096, 1024, 1e-4),
}

ROBERTA = Family(
    title="RoBERTa",
    classes="Roberta",
    presets=BERT_SIZES,
    positions_after_padding=True,
    token_types=False,
    special_ids=("pad", "bos", "eos"),
    lm_head=("lm_head",),
)

LLAMA = Family(
    title="Llama",
    classes="Llama",
    presets={
        "tiny": Preset(2, 128, 384, 128, 3e-3),
        "small": Preset(6, 384, 1024, 384, 1e-3),
        "base": Preset(12, 768, 2048, 768, 6e-4),
        "large": Preset(24, 1024, 2816, 1024, 3e-4),
    },
    objective="causal",
    betas=(0.9, 0.98),
    layer_class="DecoderLayer",
    bert_attention=False,
    query_and_key=("self_attn.q_proj", "self_attn.k_proj"),
    pre_norm=True,
    feed_forward_matrices=3,
    rotary=True,
    token_types=False,
    special_ids=("pad", "bos", "eos"),
    lm_class="ForCausalLM",
    lm_head=("lm_head",),
)

FAMILIES = {
    "bert": Family(
        title="BERT",
        classes="Bert",
        presets=BERT_SIZES,
        lm_head=("cls.predictions",),
        pair_head=("bert.pooler.dense", "bert.pooler.activation", "cls.seq_relationship"),
        pair_label="next_sentence_label",
    ),
    "electra": Family(
        title="ELECTRA",
        classes="Electra",
        presets={
            "tiny": Preset(2, 128, 512, 128, 1e-3, mask_rate=0.3),
            "small": Preset(12, 256, 1024, 128, 5e-4),
            "base": Preset(12, 768, 3072, 768, 2e-4),
            "large": Preset(24, 1024, 4096, 1024, 2e-4, mask_rate=0.25),
        },
        objective="rtd",
        projects_embeddings="if narrower",
        lm_head=("generator_predictions", "generator_lm_head"),
        detection_head=("discriminator_predictions",),
    ),
    "albert": Family(
        title="ALBERT",
        classes="Albert",
        presets={
            size: preset._replace(embedding_width=64 if size == "tiny" else 128)
            for size, preset in BERT_SIZES.items()
        },
        shares_layers=True,
        bert_attention=False,
        query_and_key=("attention.query", "attention.key"),
        projects_embeddings="always",
        projection="encoder.embedding_hidden_mapping_in",
        special_ids=("pad", "bos", "eos"),
        lm_head=("predictions",),
        pair_head=("albert.pooler", "albert.pooler_activation", "sop_classifier"),
        pair_label="sentence_order_label",
    ),
    "roberta": ROBERTA,
    "xlm-roberta": replace(ROBERTA, title="XLM-RoBERTa", classes="XLMRoberta"),
    "modernbert": Family(
        title="ModernBERT",
        classes="ModernBert",
        presets={
            "tiny": Preset(2, 128, 128, 128, 3e-3, mask_rate=0.3),
            "small": Preset(6, 384, 1024, 384, 1e-3, mask_rate=0.3),
            "base": Preset(22, 768, 1152, 768, 8e-4, mask_rate=0.3),
            "large": Preset(28, 1024, 2624, 1024, 5e-4, mask_rate=0.3),
        },
        betas=(0.9, 0.98),
        causal_share=0.25,
        layer_class="EncoderLayer",
        bert_attention=False,
        query_and_key=("attn.Wqkv",),
        pre_norm=True,
        special_first_layer=True,
        feed_forward_matrices=3,
        local_window=128,
        rotary=True,
        token_types=False,
        special_ids=("pad", "bos", "eos", "cls", "sep"),
        lm_head=("head", "decoder"),
        detection_head=("head", "classifier"),
        detection_class="ForTokenClassification",
    ),
    "llama": LLAMA,
    "gpt2": replace(
        LLAMA,
        title="GPT-2",
        classes="GPT2",
        presets=BERT_SIZES,
        layer_class="Block",
        query_and_key=(),
        feed_forward_matrices=2,
        rotary=False,
        lm_class="LMHeadModel",
    ),
}
"""By transformers' `model_type`."""

PLAIN = Family(
    title="", classes="", presets=BERT_SIZES, packed=False, projects_embeddings="if narrower", lm_head=()
)
"""Stands in for any other stock encoder, which can only be continued from its published weights."""
PLAIN_LIKE_ROBERTA = ("roberta", "camembert", "mpnet", "longformer", "xmod", "data2vec-text", "ibert", "luke")
"""Parts of the names of those whose positions start after the padding token's id."""
OTHER_NAMES = {
    "num_hidden_layers": ("n_layer", "n_layers"),
    "hidden_size": ("n_embd", "dim", "emb_dim", "d_model"),
    "num_attention_heads": ("n_head", "n_heads"),
    "intermediate_size": ("n_inner", "hidden_dim"),
    "max_position_embeddings": ("n_positions",),
}
"""What other configs call BERT's dimensions."""


def family_of(model_type: str) -> Family:
    after_padding = any(part in model_type for part in PLAIN_LIKE_ROBERTA)
    return FAMILIES.get(model_type) or replace(PLAIN, title=model_type, positions_after_padding=after_padding)


def with_bert_names(config: Mapping[str, Any]) -> dict[str, Any]:
    renamed = {name: config[own] for name in OTHER_NAMES if (own := own_name(name, config)) in config}
    return {**renamed, **config}


def own_name(berts: str, config: Mapping[str, Any]) -> str:
    return next((name for name in OTHER_NAMES.get(berts, ()) if name in config), berts)


def first_position(model_type: str, pad_token_id: int | None) -> int:
    """The row of the position table that a text's first token takes."""
    if not family_of(model_type).positions_after_padding:
        return 0
    return 2 if pad_token_id is None or model_type == "mpnet" else pad_token_id + 1  # MPNet's is fixed.


def positions_of(config: Mapping[str, Any]) -> int:
    """The longest sequence that a model with this config can read."""
    rows = int(with_bert_names(config).get("max_position_embeddings") or 512)
    return rows - first_position(config.get("model_type", ""), config.get("pad_token_id"))


def those_with(part: str) -> str:
    """For a message: the architectures that have that part."""
    return " or ".join(name for name, family in FAMILIES.items() if getattr(family, part))
