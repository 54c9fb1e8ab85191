"""What the commands and the web apps need of the library beyond its public classes. None of it is public."""
