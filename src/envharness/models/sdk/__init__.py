"""Claude and Gemini, through pydantic-ai and the vendors' SDKs. All of it is slow to import."""
