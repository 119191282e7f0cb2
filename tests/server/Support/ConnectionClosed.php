<?php

namespace Yoke\Tests;

/** The server closed the connection before the response was complete. */
final class ConnectionClosed extends \RuntimeException
{
}
