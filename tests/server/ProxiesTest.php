<?php

namespace Yoke\Tests;

final class ProxiesTest extends ServerTestCase
{
    private const SHOW = <<<'PHP'
        echo "$_SERVER[REMOTE_ADDR] $_SERVER[REQUEST_SCHEME]://$_SERVER[SERVER_NAME]:$_SERVER[SERVER_PORT] ", $_SERVER['HTTPS'] ?? 'off';
        PHP;
    private const HEADERS = [
        'Host' => 'inner',
        'X-Forwarded-For' => '192.0.2.66, 192.0.2.1',
        'X-Forwarded-Proto' => 'https',
        'X-Forwarded-Host' => 'outer',
        'Forwarded' => 'for=192.0.2.2;host="other:8080"',
    ];

    public function testOnlyATrustedPeerIsBelieved(): void
    {
        foreach ([null, '10.0.0.0/8'] as $trusted) {
            $server = $this->worker(self::SHOW, env: ['TRUSTED_PROXIES' => $trusted]);
            $this->assertSame('127.0.0.1 http://inner:80 off', $server->get('/', self::HEADERS)->body);
        }
    }

    public function testTheClientReachesPhpAndTheAccessLog(): void
    {
        $server = $this->worker(self::SHOW, env: ['TRUSTED_PROXIES' => 'Private', 'ACCESS_LOG' => 'all']);
        $this->assertSame('192.0.2.1 https://outer:443 on', $server->get('/', self::HEADERS)->body);
        $this->assertSame('192.0.2.1', $server->waitForLog('request completed')->fields['remote_ip']);
        $this->assertSame('192.0.2.1 https://outer:443 on', $server->post('/', str_repeat('a', 200_000), self::HEADERS)->body);
    }

    public function testForwardedCountsOnlyWhenItIsChosen(): void
    {
        $server = $this->worker(self::SHOW, env: ['TRUSTED_PROXIES' => '127.0.0.1', 'TRUSTED_PROXY_HEADER' => 'forwarded']);
        $this->assertSame('192.0.2.2 http://other:8080 off', $server->get('/', self::HEADERS)->body);
    }
}
