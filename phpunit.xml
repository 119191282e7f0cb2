<?xml version="1.0" encoding="UTF-8"?>
<phpunit bootstrap="tests/server/bootstrap.php" cacheResult="false" failOnRisky="true" failOnWarning="true">
    <testsuites>
        <testsuite name="server">
            <directory>tests/server</directory>
            <exclude>tests/server/fixtures</exclude>
        </testsuite>
    </testsuites>
</phpunit>
