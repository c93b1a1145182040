"""The tables and plots of Payet and Todorovic (2013), for our data sets."""
