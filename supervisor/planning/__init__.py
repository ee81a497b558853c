"""Plans at work: the shell around `dshd.plans` that stores them, watches their chats and delivers their messages."""
