from django.urls import path

from console.gangs.views import GangList, gang_list

pages = [path("gangs/", gang_list, name="gang-list")]
api = [path("gangs/", GangList.as_view())]
