"""`profaudit doctor`: where a recording's samples go, and every cause of a loss at once."""
