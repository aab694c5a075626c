"""Django's MySQL backend on PyMySQL, which needs no compiler to install."""

import pymysql

pymysql.install_as_MySQLdb()
