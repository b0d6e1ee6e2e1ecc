"""A LangGraph agent on a scripted model: it looks an order up, then answers from the tool's result."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def find_order(order: str) -> str:
    """Where an order is."""
    return f"Order {order} has shipped."


class ScriptedModel(BaseChatModel):
    _llm_type = "scripted"

    def _generate(self, messages, **options):
        last = messages[-1]
        if last.type == "tool":
            reply = AIMessage(last.content)
        elif last.content.startswith("Where"):
            call = {"id": "call-1", "name": "find_order", "args": {"order": last.content.split()[-1]}}
            reply = AIMessage("", tool_calls=[call])
        else:
            reply = AIMessage(f"You asked: {messages[0].content}")
        return ChatResult(generations=[ChatGeneration(message=reply)])


builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [ScriptedModel().invoke(state["messages"])]})
builder.add_node("tools", ToolNode([find_order]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")
graph = builder.compile(checkpointer=InMemorySaver())


async def answer(request):
    print("What an agent prints stays out of the report.")
    thread = {"configurable": {"thread_id": request["conversation_id"]}}
    return await graph.ainvoke({"messages": [("user", request["input"])]}, thread)
