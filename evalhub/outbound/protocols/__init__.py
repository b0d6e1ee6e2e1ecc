from evalhub.outbound.protocols import anthropic, openai_chat, openai_responses

PROTOCOLS = {
    "openai-chat": openai_chat.PROTOCOL,
    "openai-responses": openai_responses.PROTOCOL,
    "anthropic": anthropic.PROTOCOL,
}
