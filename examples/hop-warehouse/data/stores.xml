<?xml version="1.0" encoding="UTF-8"?>
<stores>
  <store code="N"><city>Oslo</city></store>
  <store code="S"><city>Rome</city></store>
</stores>
