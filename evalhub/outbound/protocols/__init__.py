from evalhub.outbound.protocols import anthropic, openai_chat

PROTOCOLS = {
    "openai-chat": openai_chat.PROTOCOL,
    "anthropic": anthropic.PROTOCOL,
}
