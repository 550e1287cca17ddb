"""What the bridges that drive Chromium through BrowserGym share."""
